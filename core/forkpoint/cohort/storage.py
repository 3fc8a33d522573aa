"""The folder that stores a cohort."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from forkpoint.base.errors import ForkpointError, require_format
from forkpoint.base.files import require_vacant, staged
from forkpoint.base.records import Record
from forkpoint.cohort.concepts import Concept, catalogue

FORMAT_VERSION = 2
"""Version 1 lacks `concepts`, and the stays' columns after `sex`."""
MANIFEST = "cohort.json"
NAMES = pa.dictionary(pa.int32(), pa.string())
EVENT_SCHEMA = pa.schema(
    {
        "stay_id": NAMES,
        "time": pa.timestamp("us"),
        "available": pa.timestamp("us"),
        "concept": NAMES,
        "value": pa.float64(),
        "secondary": pa.bool_(),
    }
)


class About(Record):
    source: str
    simulated: bool
    notes: dict[str, int] = {}  # noqa: RUF012
    """How many rows the reader dropped, converted or did not know, as `what: why`."""
    concepts: dict[str, Concept] = {}  # noqa: RUF012
    """Those that a site added or changed."""

    @property
    def all_concepts(self) -> dict[str, Concept]:
        return catalogue().concepts | self.concepts


class Summary(About):
    stays: int
    patients: int
    events: int


@contextmanager
def new_cohort_folder(folder: Path) -> Iterator[Path]:
    """A private draft, which becomes `folder` only if all goes well."""
    require_vacant(folder)
    with staged(folder) as draft:
        draft.mkdir(mode=0o700)
        yield draft


def event_part(stay_ids: Sequence[str], concepts: Sequence[str], columns: Mapping[str, ArrayLike]) -> pa.RecordBatch:
    """Some consecutive stays' events, from columns in which `stay` and `concept` are positions."""
    stay, concept = (np.asarray(columns[name], np.int32) for name in ("stay", "concept"))
    first, end = (stay[0], stay[-1] + 1) if len(stay) else (0, 0)
    named = {
        "stay_id": pa.DictionaryArray.from_arrays(stay - first, pa.array(stay_ids[first:end], pa.string())),
        "concept": pa.DictionaryArray.from_arrays(concept, pa.array(concepts, pa.string())),
    }
    return pa.record_batch({**columns, **named}, schema=EVENT_SCHEMA)


def write_events(draft: Path, parts: Iterable[pa.RecordBatch]) -> int:
    """Return how many there were."""
    count, times = 0, dict.fromkeys(["time", "available"], "DELTA_BINARY_PACKED")
    with pq.ParquetWriter(
        draft / "events.parquet",
        EVENT_SCHEMA,
        use_dictionary=["stay_id", "concept", "value"],
        column_encoding=times,
        write_statistics=False,
    ) as writer:
        for part in parts:
            writer.write_batch(part)
            count += len(part)
    return count


def write_rest(draft: Path, stays: pd.DataFrame, about: About, events: int) -> Summary:
    stays.to_parquet(draft / "stays.parquet", index=False)
    summary = Summary(**dict(about), stays=len(stays), patients=stays["subject_id"].nunique(), events=events)
    manifest = {"format_version": FORMAT_VERSION, **summary.model_dump(mode="json")}
    (draft / MANIFEST).write_text(json.dumps(manifest, indent=2))
    return summary


def read_cohort(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, About]:
    if not folder.is_dir():
        raise ForkpointError(f"there is no folder {folder}")
    if not (folder / MANIFEST).is_file():
        raise ForkpointError(
            f"{folder} is not a cohort: it has no {MANIFEST}. Make one with `forkpoint ingest` or `forkpoint simulate`"
        )
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        require_format(f"the cohort in {folder}", manifest["format_version"], FORMAT_VERSION)
        about = About.model_validate({key: manifest[key] for key in About.model_fields if key in manifest})
        stays, events = (
            pq.ParquetFile(folder / f"{name}.parquet").read().to_pandas(split_blocks=True, self_destruct=True)
            for name in ("stays", "events")
        )
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise ForkpointError(f"the cohort in {folder} is damaged: {type(error).__name__}: {error}") from None
    return stays, events, about
