import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import MINUTE, offsets_of
from forkpoint.features.engine import Engine
from forkpoint.features.events import STATE_HEADER, Arrivals, concept_id, make_events
from forkpoint.features.feature_sets import spec_of
from forkpoint.features.studies import Sepsis
from forkpoint.features.timeline import Timeline
from support.slow_features import Seen, slow_features

BOTH_STUDIES = {feature.name: feature for spec in (spec_of(), spec_of(Sepsis())) for feature in spec.features}
SPEC = spec_of().model_copy(update={"features": tuple(BOTH_STUDIES.values())})
ENGINE = Engine(SPEC, SPEC.names)
VALUES = {
    "map": [-27, 34, 60, 64.9, 65, 70, 80],
    "lactate": [1.1, 4.0],
    "total_co2": [19, 20, 30, 31],
    "urine": [0, 40, 300],
    "fluid_bolus": [250.1, 500],
    "blood_product": [300],
    "norepinephrine": [0, 0, 0.07, 0.1, 0.3, math.nan, 99],
    "vasopressin": [0, 0.04],
    "dopamine": [0, 5, 15, 16],
    "dobutamine": [0, 3],
    "po2": [59, 80, 120],
    "fio2": [21, 40, 60],
    "ventilation": [0, 1, 1],
    "platelets": [19, 20, 50, 100, 150],
    "bilirubin": [1.1, 1.2, 2, 6, 12],
    "creatinine": [0.5, 1.2, 2, 3.5, 5],
    "gcs": [5, 6, 10, 13, 15],
    "age": [40],
    "male": [0, 1],
    "comfort_care": [0, 1],
    "sepsis_onset": [1],
    "admission": [1],
    "discharge": [1],
}
# Most stays keep to concepts that act on each other.
THEMES = [
    list(VALUES),
    ["map", "fluid_bolus", "blood_product", "norepinephrine", "vasopressin"],
    ["map", "norepinephrine"],
    ["map", "norepinephrine", "dopamine", "dobutamine"],
    ["po2", "fio2", "ventilation"],
    ["urine", "admission", "creatinine", "age", "male"],
]
# Few distinct minutes, so that ties and the edges of windows come up often.
minutes = st.builds(
    lambda hour, part: 60 * hour + part,
    st.sampled_from([0, 1, 2, 7, 8, 9, 10, 24, 25, 97, 98, 99, 150]),
    st.sampled_from([0, 30]),
)


def events_among(concepts):
    return st.builds(
        lambda concept, time, delay, pick, secondary: Seen(
            time, time + delay, concept, VALUES[concept][pick % len(VALUES[concept])], secondary
        ),
        st.sampled_from(concepts),
        minutes,
        st.sampled_from([0, 0, 30, 600]),
        st.integers(0, 6),
        st.booleans(),
    )


themes = st.sampled_from(THEMES).map(events_among)
events = themes.flatmap(lambda event: st.lists(event, min_size=5, max_size=40))
times = st.lists(minutes, min_size=1, max_size=8).map(sorted)


def arrivals(*stays, seen=None):
    flat = [item for stay_events, _ in stays for item in stay_events]
    return Arrivals(
        make_events(
            [concept_id(e.concept) for e in flat],
            [e.value for e in flat],
            [e.time * MINUTE for e in flat],
            [e.known * MINUTE for e in flat],
            [e.secondary for e in flat],
        ),
        offsets_of([len(stay_events) for stay_events, _ in stays]),
        np.array([time * MINUTE for _, stay_times in stays for time in stay_times], np.int64),
        offsets_of([len(stay_times) for _, stay_times in stays]),
        None if seen is None else np.array(seen, np.int64),
    )


def computed(stay_events, stay_times):
    return ENGINE.advance([b""], arrivals((stay_events, stay_times))).features


@settings(max_examples=150)
@given(events, times)
def test_the_engine_equals_its_slow_pandas_twin(stay_events, stay_times):
    for row, now in zip(computed(stay_events, stay_times), stay_times, strict=True):
        slow = slow_features(stay_events, now)
        expected = {name: slow[name] for name in SPEC.names}
        assert dict(zip(SPEC.names, row, strict=True)) == pytest.approx(expected, nan_ok=True)


def test_the_engine_equals_its_twin_on_whole_simulated_stays(ward):
    timeline, names = Timeline(ward), {concept_id(name): name for name in SPEC.concepts}
    for stay in range(12):
        found, _ = timeline.events(np.array([stay]))
        stay_events = [Seen(t // MINUTE, known // MINUTE, names[c], v, False) for t, known, v, c, _ in found.tolist()]
        stay_times = [stay_events[0].time + 60 * hour for hour in (3, 11, 26)]
        slow = pd.DataFrame([slow_features(stay_events, now) for now in stay_times])
        np.testing.assert_allclose(computed(stay_events, stay_times), slow[SPEC.names])


@given(events, times)
def test_cutting_a_stay_changes_no_earlier_feature(stay_events, stay_times):
    whole = computed(stay_events, stay_times)
    for rows, now in enumerate(stay_times, 1):
        cut = [e for e in stay_events if e.known <= now]
        np.testing.assert_array_equal(computed(cut, stay_times[:rows]), whole[:rows])


@given(events, times, st.randoms())
def test_order_and_repeats_change_nothing(stay_events, stay_times, random):
    muddled = stay_events + stay_events[::2]
    random.shuffle(muddled)
    np.testing.assert_array_equal(computed(muddled, stay_times), computed(stay_events, stay_times))


@settings(max_examples=400)
@given(themes.flatmap(lambda event: st.lists(st.lists(event, max_size=8), min_size=8, max_size=8)), times)
def test_carrying_the_state_gives_what_training_would_however_late_events_come(messages, stay_times):
    state, so_far, seen, carried = b"", [], [], []
    for message, now in zip(messages, stay_times, strict=False):
        advanced = ENGINE.advance([state], arrivals((message, [now])))
        [state], so_far = advanced.states, so_far + message
        np.testing.assert_array_equal(advanced.features, computed(so_far, [now]))
        seen.append(len(so_far))
        carried.append(advanced.features[0])
    np.testing.assert_array_equal(ENGINE.advance([b""], arrivals((so_far, stay_times), seen=seen)).features, carried)


@given(st.lists(st.tuples(events, times), min_size=2, max_size=4))
def test_stays_in_one_batch_do_not_touch(stays):
    together = ENGINE.advance([b""] * len(stays), arrivals(*stays))
    np.testing.assert_array_equal(together.features, np.vstack([computed(*stay) for stay in stays]))
    assert together.states == [ENGINE.advance([b""], arrivals(stay)).states[0] for stay in stays]


def test_the_state_does_not_grow_with_the_stay():
    state, sizes = b"", []
    for now in range(0, 400 * 60, 60):
        readings = (("map", 60), ("urine", 30), ("fluid_bolus", 250), ("norepinephrine", now % 7 / 10))
        message = [Seen(now, now, concept, value, False) for concept, value in readings]
        [state] = ENGINE.advance([state], arrivals((message, [now]))).states
        sizes.append(len(state))
    assert sizes[100] == sizes[-1]


def test_a_state_serves_a_model_with_other_features():
    bolus = [Seen(0, 0, "fluid_bolus", 500, False)]
    states = Engine(SPEC, ["map"]).advance([b""], arrivals((bolus, [300]))).states
    assert Engine(SPEC, ["fluid_last_8h"]).advance(states, arrivals(([], [400]))).features.tolist() == [[500]]


@given(st.binary(max_size=200), st.booleans())
def test_any_bytes_as_a_state_are_refused_or_harmless(noise, well_formed):
    state = STATE_HEADER + noise[: len(noise) // 32 * 32] if well_formed else b"?" + noise
    if well_formed:
        assert ENGINE.advance([state], arrivals(([], [0]))).features.shape == (1, len(SPEC.names))
    else:
        with pytest.raises(ForkpointError, match="state is damaged"):
            ENGINE.advance([state], arrivals(([], [0])))


@pytest.mark.parametrize(
    ("states", "asked", "message"),
    [
        (2, arrivals(([], [0])), "not grouped into 2 stays"),
        (1, arrivals(([], [5, 0])), "must not decrease"),
        (1, arrivals(([], [0]), seen=[1]), "count of events seen"),
        (1, arrivals(([], [10**10])), "between the years"),
    ],
)
def test_arrays_that_do_not_fit_never_reach_the_compiled_loop(states, asked, message):
    with pytest.raises(ForkpointError, match=message):
        ENGINE.advance([b""] * states, asked)
