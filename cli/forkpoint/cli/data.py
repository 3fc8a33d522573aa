"""Commands that make cohorts and decision tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forkpoint.base.files import require_vacant
from forkpoint.cli.options import AsJson, CohortFolder, NewCohort, OutFile, Seed
from forkpoint.cli.output import progress, say, say_counts, say_json

if TYPE_CHECKING:
    from forkpoint.cohort.cohort import Cohort


def ingest_mimic4(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The folder that holds hosp and icu.")],
    out: NewCohort,
    as_json: AsJson = False,
) -> None:
    """Read MIMIC-IV, or its open demo."""
    require_vacant(out)
    from forkpoint.cohort.mimic4 import read_mimic4

    _save(read_mimic4(source, progress), out, as_json)


def simulate_icu(
    out: NewCohort,
    patients: Annotated[int, typer.Option(metavar="N", help="One stay each.")] = 2000,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Simulate ICU stays with low blood pressure, and their treatment."""
    require_vacant(out)
    from forkpoint.cohort import simulator

    progress(f"Simulating {patients:,} patients")
    _save(simulator.simulate_icu(patients, seed), out, as_json)


def features(cohort: CohortFolder, out: OutFile, as_json: AsJson = False) -> None:
    """Write a cohort's decision table."""
    from forkpoint.cohort.cohort import Cohort
    from forkpoint.features.study import hypotension_table
    from forkpoint.features.table_files import check_suffix, write_table

    check_suffix(out)
    loaded = Cohort.load(cohort)
    progress(f"Computing features for {len(loaded.stays):,} stays")
    table = hypotension_table(loaded)
    progress(f"Writing {out}")
    write_table(table, out)
    actions = {str(action): int(count) for action, count in table.frame["action"].value_counts(sort=False).items()}
    if as_json:
        return say_json({"table": str(out), "rows": len(table.frame), "actions": actions, "flow": table.flow})
    say(f"Wrote {len(table.frame):,} rows, of which {sum(actions.values()):,} are decisions, to {out}")
    say_counts("Cohort flow", "stays", table.flow)
    return say_counts("Action", "decisions", actions)


def _save(cohort: "Cohort", out: Path, as_json: bool) -> None:
    cohort.save(out)
    if as_json:
        return say_json({"cohort": str(out), **cohort.summary()})
    kind = "simulated stays" if cohort.simulated else "stays"
    say(f"Wrote {len(cohort.stays):,} {kind} with {len(cohort.events):,} events to {out}")
    return say_counts("Left out or changed", "rows", cohort.notes)
