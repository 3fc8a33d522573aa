"""A regime through the commands, the policy service and the stream."""

import time

import numpy as np

from timing import forkpoint, header, row, seconds, stack

SIZES = (1000, 10_000, 100_000)


def measure(scratch):
    def timed(*arguments):
        started = time.perf_counter()
        memory = forkpoint(*arguments)
        return f"{time.perf_counter() - started:.1f} s, {memory:.1f} GB"

    for size in SIZES:
        for seed in (21, 22):
            forkpoint(
                "simulate", "cox", "--patients", size, "--seed", seed, "--out", scratch / f"{size}-{seed}.parquet"
            )
    forkpoint("train", "relive", scratch / "1000-21.parquet", "--name=warm")
    header("Command, on the Cox simulation", *(f"{size:,} patients" for size in SIZES))
    for label, arguments in {
        "`train relive`": lambda size: ["train", "relive", scratch / f"{size}-21.parquet", f"--name=r{size}"],
        "`evaluate` on other patients": lambda size: ["evaluate", "r10000/1", scratch / f"{size}-22.parquet"],
        "`predict`": lambda size: ["predict", "r10000/1", scratch / f"{size}-22.parquet", "--out", scratch / "out.csv"],
    }.items():
        row(label, *(timed(*arguments(size)) for size in SIZES))

    header("On simulated septic patients", "Result")
    for name, patients in (("sepsis", 20_952), ("ward", 300)):
        forkpoint("simulate", "icu", "--study=sepsis", "--patients", patients, "--seed=23", "--out", scratch / name)
    row("`train relive`, 20,952 patients", timed("train", "relive", scratch / "sepsis", "--name=sepsis"))
    forkpoint("train", "regions", scratch / "ward", "--name=icu", "--no-ray")
    forkpoint("models", "promote", "icu/1", "--override=a benchmark")
    with stack("icu/1"):
        time_advice()
        row("`replay`, 300 stays, regions alone", timed("replay", scratch / "ward"))
        row("The same, beside the regime", timed("replay", scratch / "ward", "--regime=sepsis/1"))


def time_advice():
    from forkpoint.registry.models import Registry
    from forkpoint.services.rpc.channels import open_channel
    from forkpoint.services.security import Security
    from forkpoint.services.stack.local import find_stack
    from forkpoint.v1 import policy_pb2, policy_pb2_grpc

    security = Security((registry := Registry()).settings)
    low, high, _ = registry.load(registry.resolve("sepsis/1")).regime.rules[9].familiar
    with open_channel(security.address(find_stack(registry.settings).ports.policy), security) as channel:
        policy = policy_pb2_grpc.PolicyServiceStub(channel)
        for size in (1, 256):
            matrix = np.random.default_rng(0).uniform([*low, 0, 60, 0], [*high, 1, 90, 1], (size, len(low) + 3))
            request = policy_pb2.AdviseRequest(model="sepsis/1", stage=9, matrix=matrix.tobytes())
            taken = seconds(lambda it=request: policy.Advise(it, metadata=[("authorization", security.header)]), 101)
            row(f"`Advise`, batch of {size}", f"{1000 * taken:.2f} ms")
