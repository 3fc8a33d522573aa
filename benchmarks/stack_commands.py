"""Commands that start a stack or use one."""

import time

from timing import command, forkpoint, result, stack


def measure(scratch):
    forkpoint("simulate", "icu", "--patients=4000", "--seed=34", "--out", cohort := scratch / "cohort")
    for name in ("1", "2"):
        forkpoint("train", "regions", cohort, "--name=m", "--no-ray", "--seed", name)
    forkpoint("models", "promote", "m/1", "--override=a benchmark")
    forkpoint("models", "promote", "m/2", "--alias=challenger")
    with stack("m"):
        forkpoint("replay", cohort, "--stays=1")
    started = time.perf_counter()
    with stack("m"):
        result("`up`, until it serves", "", time.perf_counter() - started)
        for size in (20, 2000):
            command("`replay`", stays := f"{size:,} stays", ["replay", cohort, "--stays", size])
            command("`alerts`", stays, ["alerts"])
            command("`decisions`", stays, ["decisions", "--out", scratch / "log.parquet"])
        command("`answer acknowledge`", "", ["answer", "acknowledge", live_alert(), "--by=a benchmark"])
        command("`models shadow`", "", ["models", "shadow", "m"])
        command("`dead list`", "", ["dead", "list"])


def live_alert():
    from forkpoint.services import Client
    from stream import entering

    with Client(simulated=True) as client:
        alerts = client.subscribe("$")
        client.publish(entering("bed"))
        return next(alerts)[1]["id"]
