import json

import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.cohort import Cohort, simulate_icu
from forkpoint.features import hypotension_table
from support.records import cohort_of


def test_a_cohort_opens_as_it_was_saved(ward, ward_folder):
    loaded = Cohort.load(ward_folder)
    pd.testing.assert_frame_equal(loaded.stays, ward.stays)
    pd.testing.assert_frame_equal(loaded.events, ward.events)
    assert loaded.simulated


def test_saving_never_overwrites(ward, tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(ForkpointError, match="already exists"):
        ward.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_later_format_and_a_damaged_file_are_refused(ward, tmp_path):
    ward.save(tmp_path / "c")
    (tmp_path / "c/events.parquet").write_bytes(b"PAR1")
    with pytest.raises(ForkpointError, match="damaged"):
        Cohort.load(tmp_path / "c")
    (tmp_path / "c/cohort.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ForkpointError, match="format version 99"):
        Cohort.load(tmp_path / "c")


def test_an_unknown_concept_is_refused():
    with pytest.raises(ForkpointError, match="unknown concept: MAP"):
        cohort_of({"a": [(0, "MAP", 60)]})


def test_the_simulator_follows_its_seed():
    pd.testing.assert_frame_equal(simulate_icu(20, 3).events, simulate_icu(20, 3).events)
    assert not simulate_icu(20, 3).events["value"].equals(simulate_icu(20, 4).events["value"])


def test_simulated_treatment_helps_and_is_confounded():
    helped, unhelped = (simulate_icu(4000, 0, effects=effects) for effects in (True, False))
    assert helped.stays["died_at"].count() < 0.7 * unhelped.stays["died_at"].count()
    deaths = hypotension_table(unhelped).frame.groupby("action")["died"].mean()
    assert deaths["fluids"] > deaths["none"] + 0.05
