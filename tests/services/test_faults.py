from support.faults import fault_run


def test_kills_a_stall_past_the_lease_and_a_promotion_lose_and_double_nothing():
    found = fault_run(seed=1, kills=7, stalls=["worker 1"], stall_seconds=7)
    assert [found[count] for count in ("events lost", "lost", "doubled or wrong", "ids used twice")] == [0] * 4
    assert found["evaluations logged"] == found["evaluations"]
    assert (found["models"], min(found["kinds"][kind] for kind in ("entered", "left", "withdrawn")) > 0) == (
        {"icu/1", "icu/2"},
        True,
    )
