"""Commands that make cohorts and decision tables."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from forkpoint.base.errors import ForkpointError
from forkpoint.base.files import require_vacant
from forkpoint.cli.options import AsJson, CohortFolder, Config, Effects, NewCohort, OutFile, Seed, StudyName
from forkpoint.cli.output import progress, say, say_counts, say_json, say_table

if TYPE_CHECKING:
    from forkpoint.cohort.sources.ingestion import Kind
    from forkpoint.cohort.storage import Summary

SOURCES: dict["Kind", tuple[str, str]] = {
    "mimic3": ("Read MIMIC-III, or its open demo.", "The folder that holds ICUSTAYS and the other tables."),
    "mimic4": ("Read MIMIC-IV, or its open demo.", "The folder that holds hosp and icu."),
    "eicu": ("Read the eICU database, or its open demo.", "The folder that holds patient and the other tables."),
    "meds": ("Read a MEDS dataset.", "The folder that holds data and metadata."),
    "csv": ("Read a plain cohort.", "A folder with stays and events, each as .csv, .csv.gz or .parquet."),
}
NAMED_PER_REASON = 4


def ingest_command(kind: "Kind") -> Callable[..., None]:
    summary, folder = SOURCES[kind]

    def ingest(
        source: Annotated[Path, typer.Argument(metavar="SOURCE", help=folder)],
        out: NewCohort,
        site_map: Annotated[
            Path | None, typer.Option("--map", metavar="FILE.toml", help="A site's own codes, units and concepts.")
        ] = None,
        date_order: Annotated[
            Literal["dmy", "mdy"] | None, typer.Option(help="How to read 01/02/2024, where the files do not show it.")
        ] = None,
        as_json: AsJson = False,
    ) -> None:
        require_vacant(out)
        from forkpoint.cohort.sources import ingestion

        written = ingestion.ingest(kind, source, out, site_map=site_map, date_order=date_order, progress=progress)
        _say_cohort(written, out, as_json)

    ingest.__doc__ = summary
    return ingest


def simulate_icu(
    out: NewCohort,
    patients: Annotated[int, typer.Option(metavar="N", help="One stay each.")] = 2000,
    seed: Seed = 0,
    study: Annotated[StudyName, typer.Option(help="For sepsis, every patient is infected.")] = "hypotension",
    effects: Effects = True,
    as_json: AsJson = False,
) -> None:
    """Simulate ICU stays with low blood pressure, and their treatment."""
    require_vacant(out)
    from forkpoint.cohort.simulator.runs import write_simulated_icu

    progress(f"Simulating {patients:,} patients")
    _say_cohort(write_simulated_icu(out, patients, seed, study=study, effects=effects, progress=progress), out, as_json)


def simulate_command(model: Literal["aft", "cox"]) -> Callable[..., None]:
    def simulate(
        out: OutFile,
        patients: Annotated[int, typer.Option(metavar="N")] = 10_000,
        seed: Seed = 0,
        as_json: AsJson = False,
    ) -> None:
        from forkpoint.features.table import DecisionTable
        from forkpoint.features.table_files import check_suffix, write_table
        from forkpoint.relive import simulation

        check_suffix(out)
        table = DecisionTable(simulation.simulate(model, patients, seed), origin="simulated")
        write_table(table, out)
        if as_json:
            return say_json({"table": str(out), "patients": patients, "rows": len(table.frame)})
        return say(f"Wrote {len(table.frame):,} rows of {patients:,} simulated patients to {out}")

    simulate.__doc__ = f"Simulate the ReLiVE-Q paper's {'accelerated failure time' if model == 'aft' else 'Cox'} model."
    return simulate


def features(
    cohort: CohortFolder,
    out: OutFile,
    study: Annotated[StudyName, typer.Option(help="Whose cohort rules, grid and features to use.")] = "hypotension",
    preset: Annotated[
        Literal["paper"] | None, typer.Option(help="The published rules, which choose patients by their future.")
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Write a cohort's decision table."""
    from forkpoint.cli.config import ConfigFile
    from forkpoint.cohort.cohort import Cohort
    from forkpoint.features.study import decision_table
    from forkpoint.features.table_files import check_suffix, write_table

    check_suffix(out)
    settings = ConfigFile(config, preset).study(study)
    loaded = Cohort.load(cohort)
    if out.resolve().parent == cohort.resolve() and out.stem.lower() in ("stays", "events"):
        raise ForkpointError(f"{out} is part of the cohort; write the table to another file")
    progress(f"Computing features for {len(loaded.stays):,} stays")
    table = decision_table(loaded, settings)
    progress(f"Writing {out}")
    write_table(table, out)
    actions = {str(action): int(count) for action, count in table.frame["action"].value_counts(sort=False).items()}
    undecided, rows = table.reasons_for_no_decision(), len(table.frame)
    if as_json:
        counts = {"rows": rows, "actions": actions, "no_decision": undecided, "flow": table.flow}
        return say_json({"table": str(out), "study": study, **counts, "notes": loaded.about.notes})
    say(f"Wrote {rows:,} rows, of which {sum(actions.values()):,} are decisions, to {out}")
    _say_flow(table.flow)
    say_counts("Action", "decisions", actions)
    say_counts("No decision", "rows", undecided)
    return _say_notes(loaded.about.notes)


def _say_cohort(summary: "Summary", out: Path, as_json: bool) -> None:
    flow = {"ICU stays in the source": summary.stays + _dropped_stays(summary.notes), "usable": summary.stays}
    if as_json:
        return say_json({"cohort": str(out), **summary.model_dump(mode="json"), "flow": flow})
    kind = "simulated stays" if summary.simulated else "stays"
    say(f"Wrote {summary.stays:,} {kind} of {summary.patients:,} patients, with {summary.events:,} events, to {out}")
    _say_flow(flow)
    return _say_notes(summary.notes)


def _dropped_stays(notes: Mapping[str, int]) -> int:
    return sum(count for note, count in notes.items() if note.startswith("stays: dropped"))


def _say_flow(flow: Mapping[str, int]) -> None:
    before = [next(iter(flow.values())), *flow.values()]
    rows = ((rule, left, had - left or "") for (rule, left), had in zip(flow.items(), before, strict=False))
    say_table(["Cohort flow", "stays", "removed"], rows)


def _say_notes(notes: Mapping[str, int]) -> None:
    """By reason, with what each touched most. `--json` has them all."""
    by_reason: dict[str, list[tuple[int, str]]] = {}
    for note, count in notes.items():
        what, _, reason = note.rpartition(": ")
        by_reason.setdefault(reason, []).append((count, what))
    rows = []
    for reason, touched in sorted(by_reason.items()):
        named = [f"{what} {count:,}" if touched[1:] else what for count, what in sorted(touched, reverse=True)]
        more = [f"{len(named) - NAMED_PER_REASON} more"] * (len(named) > NAMED_PER_REASON)
        rows.append((reason, sum(count for count, _ in touched), "; ".join(named[:NAMED_PER_REASON] + more)))
    if rows:
        say_table(["When the records were read", "rows", "of"], rows)
