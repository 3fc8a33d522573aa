"""Decision tables on disk. Parquet also keeps the feature spec and where the data came from; CSV cannot."""

import dataclasses
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from forkpoint.base.cells import shielded, unshielded
from forkpoint.base.errors import ForkpointError, require_format
from forkpoint.base.files import staged
from forkpoint.base.table_file import TableFile
from forkpoint.cohort.cohort import Cohort
from forkpoint.features.spec import FeatureSpec
from forkpoint.features.studies import Study, StudyName
from forkpoint.features.table import KEYS, LABELS, DecisionTable

FORMAT_VERSION = 2
"""A spec of version 1 has no `study`, which then is the default."""
METADATA_KEY = b"forkpoint"


def read_table(path: str | Path, study: StudyName | Study | FeatureSpec = "hypotension") -> DecisionTable:
    """The decision table in a CSV or Parquet file, or the one that a cohort folder gives for this study."""
    path = Path(path)
    if path.is_dir():
        from forkpoint.features.study import decision_table  # A file needs no Numba, which is slow to import.

        return decision_table(Cohort.load(path), study)
    if not path.is_file():
        raise ForkpointError(f"there is no cohort folder or decision table at {path}")
    try:
        return _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_csv(path)
    except (pa.ArrowException, OSError) as error:
        raise ForkpointError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None


def write_table(table: DecisionTable, path: str | Path) -> None:
    about = {
        "format_version": FORMAT_VERSION,
        "spec": table.spec and table.spec.model_dump(mode="json"),
        "origin": table.origin,
        "flow": table.flow,
    }
    write_frame(table.frame, Path(path), {METADATA_KEY: json.dumps(about)})


def check_suffix(path: Path) -> None:
    if not path.name.lower().endswith((".csv", ".csv.gz", ".parquet")):
        raise ForkpointError(f"{path} must end in .csv, .csv.gz or .parquet")


def write_frame(frame: pd.DataFrame, path: Path, metadata: dict[bytes, str] | None = None) -> None:
    """Write CSV or Parquet, as the name says."""
    check_suffix(path)
    with staged(path) as draft:
        if path.suffix.lower() == ".parquet":
            pq.write_table(pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(metadata), draft)
        else:
            text = frame.select_dtypes(exclude="number").astype("str")
            safe = frame.assign(**{str(name): shielded(text[name]) for name in text})
            safe.columns = pd.Index(shielded(pd.Series(frame.columns)))
            with pa.output_stream(draft) as file:
                pacsv.write_csv(pa.Table.from_pandas(safe, preserve_index=False), file)
        draft.chmod(0o600)


def _read_parquet(path: Path) -> DecisionTable:
    stored = pq.ParquetFile(path).read()
    frame = stored.to_pandas(split_blocks=True)
    table = DecisionTable.of(frame.reset_index() if any(frame.index.names) else frame, str(path))
    if METADATA_KEY not in (stored.schema.metadata or {}):
        return table
    about = json.loads(stored.schema.metadata[METADATA_KEY])
    require_format(str(path), about.get("format_version"), FORMAT_VERSION)
    spec = about["spec"] and FeatureSpec.model_validate(about["spec"])
    return dataclasses.replace(table, spec=spec, origin=about["origin"], flow=about["flow"])


def _read_csv(path: Path) -> DecisionTable:
    file = TableFile(path, KEYS, every_column=True)
    frame, where = file.whole([name for name in file.columns if name])
    labels = {name: unshielded(frame[name]) for name in LABELS if name in frame}
    return DecisionTable.of(frame.assign(**labels), str(path), where, semicolons=file.semicolons)
