import json

import pandas as pd
import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.cohort import Cohort
from support.records import cohort_of


def test_a_cohort_opens_as_it_was_saved(ward, ward_folder):
    loaded = Cohort.load(ward_folder)
    pd.testing.assert_frame_equal(loaded.stays, ward.stays)
    pd.testing.assert_frame_equal(loaded.events, ward.events)
    assert loaded.about.simulated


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
