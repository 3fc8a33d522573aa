"""Decision tables on disk. Parquet also keeps the feature spec and where the data came from; CSV cannot."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from forkpoint.base.errors import ForkpointError, require_format
from forkpoint.base.files import staged
from forkpoint.base.headers import find_header
from forkpoint.cohort.cohort import Cohort
from forkpoint.features.cells import NUMBER, THOUSANDS, shielded, unshielded
from forkpoint.features.spec import FeatureSpec
from forkpoint.features.study import hypotension_table
from forkpoint.features.table import KEYS, LABELS, DecisionTable

FORMAT_VERSION = 1
METADATA_KEY = b"forkpoint"


def read_table(path: str | Path) -> DecisionTable:
    """The decision table in a CSV or Parquet file, or the one that a cohort folder gives."""
    path = Path(path)
    if path.is_dir():
        return hypotension_table(Cohort.load(path))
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
    frame = stored.to_pandas()
    table = DecisionTable.of(frame.reset_index() if any(frame.index.names) else frame, str(path))
    if METADATA_KEY not in (stored.schema.metadata or {}):
        return table
    about = json.loads(stored.schema.metadata[METADATA_KEY])
    require_format(str(path), about.get("format_version"), FORMAT_VERSION)
    spec = about["spec"] and FeatureSpec.model_validate(about["spec"])
    return dataclasses.replace(table, spec=spec, origin=about["origin"], flow=about["flow"])


def _read_csv(path: Path) -> DecisionTable:
    header = find_header(path, KEYS)
    names = [name or f"unnamed {position}" for position, name in enumerate(header.columns)]
    ragged: list[pacsv.InvalidRow] = []

    def set_aside(row: pacsv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    cells = pacsv.read_csv(
        path,
        pacsv.ReadOptions(skip_rows=header.line, column_names=names, use_threads=False),
        pacsv.ParseOptions(
            delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pacsv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), strings_can_be_null=True, null_values=[""]
        ),
    ).select([name for name in header.columns if name])
    for row in ragged:
        if row.text.replace(header.separator, "").strip():
            raise ForkpointError(
                f"{path} line {row.number}: {row.actual_columns} fields where the header has {row.expected_columns}"
            )
    lines = np.setdiff1d(header.line + 1 + np.arange(len(cells) + len(ragged)), [row.number for row in ragged])
    frame = pd.DataFrame({name: _parsed(name, cells[name]) for name in cells.column_names})
    filled = frame.notna().any(axis=1).to_numpy()
    frame, lines = frame[filled], lines[filled]
    if header.separator == ";":
        _refuse_thousands_points(path, cells)
    return DecisionTable.of(frame, str(path), lambda row: f"{path} line {lines[row]}")


def _parsed(name: str, cells: pa.ChunkedArray) -> "pd.Series[str]":
    """Plain numbers are converted here, in bulk. Anything else is left as text for `DecisionTable.of` to judge."""
    if name not in LABELS:
        try:
            numbers: pd.Series[str] = cells.cast(pa.float64()).to_pandas()
        except pa.ArrowInvalid:
            pass
        else:
            return numbers
    text = unshielded(cells.to_pandas())
    return text.mask(text.str.isspace())


def _refuse_thousands_points(path: Path, cells: pa.Table) -> None:
    """Where semicolons separate, commas usually mark decimals, and 1.500 may be fifteen hundred."""
    for name in set(cells.column_names).difference(LABELS):
        column = cells[name].to_pandas().dropna().str.strip()
        pointed = column[column.str.contains(".", regex=False) & column.str.fullmatch(NUMBER)]
        if len(pointed) and pointed.str.fullmatch(THOUSANDS).all():
            raise ForkpointError(
                f"{path}: {name} has {pointed.iloc[0]!r}, whose point may mark decimals or thousands; "
                "save the file with commas between fields, or without thousands separators"
            )
