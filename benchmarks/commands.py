"""Whole commands, with their start-up."""

import json
import sys
from pathlib import Path

from timing import command, forkpoint, peer, result, seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
SMALL, LARGE = 300, 15_653


def measure(scratch):
    forkpoint("demo", "--once", "--stays=1")  # Compiles the kernels, and makes the MLflow store.
    result("`--help`", "", seconds(lambda: forkpoint("--help"), 9))
    time_regions(scratch)
    time_regimes(scratch)
    time_registry(scratch)
    time_feeds(scratch)
    command("`demo --once`", "", ["demo", "--once"])


def time_regions(scratch):
    out, table, model = scratch / "out.csv", scratch / "table.parquet", f"m{LARGE}/1"
    for size in (LARGE, SMALL, 10 * LARGE):
        cohort, stays = scratch / str(size), f"{size:,} stays"
        command("`simulate icu`", stays, ["simulate", "icu", "--patients", size, "--seed", size + 31, "--out", cohort])
        baseline = ("pandas", peer("features", cohort, table)) if size <= LARGE else ()
        command("`features`", stays, ["features", cohort, "--out", table], *baseline)
        baseline = ("d3rlpy's CQL", peer("cql", cohort)) if size <= LARGE else ()
        command("`train regions`", stays, ["train", "regions", cohort, f"--name=m{size}"], *baseline)
        if size <= LARGE:
            command("`train regions --preset paper`", stays, ["train", "regions", cohort, "--name=p", "--preset=paper"])
            command(
                "`predict`",
                stays,
                ["predict", model, table, "--out", out],
                "MLflow's pyfunc",
                peer("pyfunc", model, table, out),
            )
    for size in (SMALL, LARGE):
        cohort, stays, other = scratch / str(size), f"{size:,} stays", f"m{SMALL + LARGE - size}/1"
        command("`evaluate`", stays, ["evaluate", other, cohort])
        command("`replay --offline`", stays, ["replay", cohort, "--offline", "--model", model])
        command("`report --examples`", stays, ["report", model, "--out", scratch / "r.html", "--examples", cohort])
        command("`models diff`", stays, ["models", "diff", model, f"m{SMALL}/1", cohort])
        study = ["study", "regions-simulation", "--replicates=2", "--no-paper", "--patients", size]
        command("`study regions-simulation`", f"2 of {stays}", [*study, "--out", scratch / f"study{size}"])


def time_regimes(scratch):
    forkpoint("simulate", "aft", "--patients=500", "--out", scratch / "warm.parquet")
    forkpoint("train", "relive", scratch / "warm.parquet", "--name=warm")
    for size in (1000, 10_000, 100_000):
        table, new, patients = scratch / f"{size}.parquet", scratch / "new.parquet", f"{size:,} patients"
        command("`simulate cox`", patients, ["simulate", "cox", "--patients", size, "--seed=32", "--out", table])
        baseline = ("with scikit-learn's forest", peer("relive", table)) if size <= 10_000 else ()
        command("`train relive`", patients, ["train", "relive", table, f"--name=r{size}"], *baseline)
        if size <= 10_000:
            forkpoint("simulate", "cox", "--patients", size, "--seed=33", "--out", new)
            command("`evaluate`, a regime", patients, ["evaluate", f"r{size}/1", new])
            command("`predict`, a regime", patients, ["predict", f"r{size}/1", new, "--out", scratch / "out.csv"])
            for study in (["relive-splits", table], ["relive-simulation", "--model=cox", "--patients", size]):
                options = ["--replicates=10", "--out", scratch / f"{study[0]}{size}"]
                command(f"`study {study[0]}`", f"10 of {patients}", ["study", *study, *options])


def time_registry(scratch):
    name = f"m{LARGE}"
    listing, moving = ("MLflow's client", peer("versions")), ("MLflow's client", peer("alias", name))
    forkpoint("train", "regions", scratch / str(SMALL), f"--name={name}", "--no-ray")
    forkpoint("models", "promote", f"{name}/2")
    for arguments, baseline in (
        (["list"], listing),
        (["show", f"{name}/1"], listing),
        (["promote", f"{name}/1", "--without-advice"], moving),
        (["review", f"{name}/1", "--region=1", "--veto", "--by=a benchmark"], moving),
        (["history", name], listing),
        (["rollback", name], moving),
        (["mirror", name], moving),
    ):
        command(f"`models {arguments[0]}`", "", ["models", *arguments], *baseline)


def time_feeds(scratch):
    from gateway import monitor_message
    from support.messages import observation

    for size in (10, 20_000):
        (path := scratch / "feed").write_bytes(b"".join(monitor_message(number % 500) for number in range(size)))
        command("`check-feed`, HL7", f"{size:,} messages", ["check-feed", path], "the `hl7` package", peer("hl7", path))
        path.write_text("\n".join(json.dumps(observation(patient=f"p{number % 500}")) for number in range(size)))
        command(
            "`check-feed`, FHIR", f"{size:,} resources", ["check-feed", path], "`fhir.resources`", peer("fhir", path)
        )
