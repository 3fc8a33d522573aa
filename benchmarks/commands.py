"""Whole commands, with their start-up."""

import time

from timing import forkpoint, header, row, seconds, stack

SIZES = (200, 15_653, 156_530)


def measure(scratch):
    forkpoint("demo", "--once", "--stays=1")  # Compiles the kernels, and makes the MLflow store.

    def timed(*arguments):
        started = time.perf_counter()
        memory = forkpoint(*arguments)
        return f"{time.perf_counter() - started:.1f} s, {memory:.1f} GB"

    def each(label, arguments, sizes=SIZES):
        row(label, *(timed(*arguments(scratch / str(size), size)) if size in sizes else "" for size in SIZES))

    header("Command", *(f"{size:,} patients" for size in SIZES))
    each("`simulate icu`", lambda cohort, size: ["simulate", "icu", "--patients", size, "--seed=11", "--out", cohort])
    each("`features`, to Parquet", lambda cohort, _: ["features", cohort, "--out", scratch / "table.parquet"])
    each("`train regions`", lambda cohort, size: ["train", "regions", cohort, f"--name=m{size}"])
    each("`train regions --no-ray`", lambda cohort, _: ["train", "regions", cohort, "--name=n", "--no-ray"], SIZES[:2])
    paper = ["--name=p", "--preset=paper"]
    each("`train regions --preset paper`", lambda cohort, _: ["train", "regions", cohort, *paper], SIZES[:2])
    model = f"m{SIZES[1]}/1"
    each(
        "`evaluate` on other patients",
        lambda cohort, size: ["evaluate", f"m{sum(SIZES[:2]) - size}/1", cohort],
        SIZES[:2],
    )
    each("`predict`, to CSV", lambda cohort, _: ["predict", model, cohort, "--out", scratch / "out.csv"], SIZES[:2])
    each("`replay --offline`", lambda cohort, _: ["replay", cohort, "--offline", "--model", model], SIZES[:2])
    each(
        "`report --examples`",
        lambda cohort, _: ["report", model, "--out", scratch / "r.html", "--examples", cohort],
        SIZES[:2],
    )
    each("`models diff`", lambda cohort, _: ["models", "diff", model, f"m{SIZES[0]}/1", cohort], SIZES[:2])
    forkpoint("models", "promote", model, "--override=a benchmark")
    with stack(model):
        each("`replay`, 2,000 stays at most", lambda cohort, _: ["replay", cohort, "--stays=2000"], SIZES[:2])

    header("Command", "time")
    for arguments, repeats in (
        (["--help"], 11),
        (["models", "show", model], 3),
        (["report", model, "--out", str(scratch / "r.html")], 3),
        (["models", "promote", model, "--without-advice"], 3),
        (["demo", "--once"], 1),
    ):
        row(
            f"`{' '.join(arguments).replace(model, 'MODEL').partition(' --o')[0]}`",
            f"{seconds(lambda a=arguments: forkpoint(*a), repeats):.2f} s",
        )
