"""A MEDS dataset: Parquet files of subject, time, code and value."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import duckdb
import pandas as pd
import pyarrow as pa

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import TIME
from forkpoint.cohort.sources.reader import OpenTable, Reader, hours_between, readmissions, years_between

REQUIRED = ("subject_id", "time", "code", "numeric_value")
IDS = ("icustay_id", "hadm_id", "order_id")
FLOATS = ("FLOAT", "DOUBLE")
TEXTS = ("text_value", "unit", "route", "race", "ordercategorydescription", "statusdescription")

KINDS = """
CREATE TABLE kinds AS
SELECT code, CASE {cases} END AS kind,
       regexp_replace(regexp_replace(code, $start, '', 'i'), $end, '', 'i') AS item
FROM (SELECT DISTINCT code FROM data)
"""
PATTERNS = ["icu_admission", "icu_discharge", "hospital_admission", "hospital_discharge", "birth", "death", "sex"]
PATTERNS += ["dosing_weight", "start", "end"]

LANDMARKS = """
SELECT kind, subject_id, time, code, icustay_id, hadm_id, race FROM data JOIN kinds USING (code)
WHERE kind NOT IN ('dosing_weight', 'start', 'end')
"""

POINTS = "FROM data SEMI JOIN (FROM kinds WHERE kind IS NULL) USING (code)"

# The start of an infusion has its rate, and the end its amount. Procedures have no order id, and pair off in turn.
# A rate with no order id holds until the next start or end of its drug.
SPANS = """
WITH edges AS (
    SELECT *, row_number() OVER (
        PARTITION BY kind, subject_id, icustay_id, item, order_id ORDER BY time, numeric_value
    ) AS turn, min(time) OVER (
        PARTITION BY subject_id, item ORDER BY epoch_us(time) RANGE BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
    ) AS next_edge
    FROM data JOIN kinds USING (code) WHERE kind IN ('start', 'end')
), weights AS (
    SELECT subject_id, time, min(numeric_value) AS weight FROM data JOIN kinds USING (code)
    WHERE kind = 'dosing_weight' GROUP BY ALL
)
SELECT s.* EXCLUDE (code, numeric_value, unit, statusdescription), s.item AS code, s.numeric_value AS rate,
       s.unit AS rate_unit, e.numeric_value AS amount, e.unit, weight,
       if(s.order_id IS NULL AND s.numeric_value IS NOT NULL, coalesce(s.next_edge, e.time), e.time) AS "end",
       coalesce(e.statusdescription, s.statusdescription) AS statusdescription
FROM (FROM edges WHERE kind = 'start') s
LEFT JOIN (FROM edges WHERE kind = 'end') e ON s.subject_id = e.subject_id AND s.item = e.item AND s.turn = e.turn
    AND s.icustay_id IS NOT DISTINCT FROM e.icustay_id AND s.order_id IS NOT DISTINCT FROM e.order_id
LEFT JOIN weights ON s.subject_id = weights.subject_id AND s.time = weights.time
"""


class _Landmarks:
    """Admissions, discharges, births and deaths. Each answer has a row for each ICU stay."""

    def __init__(self, marks: pd.DataFrame) -> None:
        marks = marks.astype({"time": TIME} | dict.fromkeys(["code", "race", "icustay_id", "hadm_id"], "str"))
        self._marks = marks.sort_values(["time", "code", "icustay_id"]).drop_duplicates()
        self.stays = self._of_kind("icu_admission").dropna(subset="time").reset_index(drop=True)

    def of_patient(self, kind: str) -> pd.DataFrame:
        return self.stays[["subject_id"]].merge(self._of_kind(kind).drop_duplicates("subject_id"), how="left")

    def of_stay(self, kind: str, key: str) -> pd.DataFrame:
        """The mark with the stay's id, or failing that its patient's nearest one. Its time is `at`."""
        found, earlier = self._of_kind(kind).dropna(subset="time"), kind.endswith("admission")
        found = found.assign(at=found["time"])
        by_id = self.stays[[key]].merge(found.dropna(subset=key).drop_duplicates(key), on=key, how="left")
        by_time = pd.merge_asof(
            self.stays[["subject_id", "time"]],
            found,
            on="time",
            by="subject_id",
            direction="backward" if earlier else "forward",
            allow_exact_matches=earlier,
        )
        return by_id.where(by_id["at"].notna(), by_time[by_id.columns], axis=0)

    def _of_kind(self, kind: str) -> pd.DataFrame:
        return self._marks[self._marks["kind"] == kind]


class Meds(Reader):
    maps = ("antibiotics", "mimic", "meds")

    def stays(self) -> pd.DataFrame:
        with self._explained():
            self._view()
            marks = _Landmarks(self.database.sql(LANDMARKS).df())
        if (stays := marks.stays).empty:
            raise ForkpointError(
                f"{self.folder} has no code that matches {self.map.patterns['icu_admission']}; "
                "a map file's [patterns] can say which codes are an icu_admission and an icu_discharge"
            )
        entered, left = marks.of_stay("hospital_admission", "hadm_id"), marks.of_stay("hospital_discharge", "hadm_id")
        subject, admitted, death = stays["subject_id"].astype("str"), stays["time"], marks.of_patient("death")["time"]
        discharged = marks.of_stay("icu_discharge", "icustay_id")["at"].fillna(left["at"]).fillna(death)
        left_hospital = left["at"].fillna(discharged)
        # A death after discharge often has only its date, which would put it before a discharge of the same day.
        latest = death.mask(death == death.dt.floor("D"), death + pd.Timedelta(days=1))
        in_hospital = (self.flag(left["code"], "died") == 1) | (latest <= left_hospital) | (death == left_hospital)
        died_at = death.where(latest == death, left_hospital).where(in_hospital)
        # With no hospital discharge on record, any later death may have been in hospital.
        died_at = died_at.fillna(latest.mask(death == discharged.dt.floor("D"), discharged).where(left["at"].isna()))
        turn = (stays.groupby("subject_id").cumcount() + 1).astype("str")
        route = entered["code"].astype("str").str.extract("//([^/]*)")[0]
        return pd.DataFrame(
            {
                "stay_id": stays["icustay_id"].fillna(subject + "-" + turn),
                "subject_id": subject,
                "admitted": admitted,
                "discharged": discharged,
                "died_at": died_at,
                "last_seen": died_at.fillna(left_hospital.clip(lower=discharged)),
                "age": years_between(marks.of_patient("birth")["time"], admitted),
                "sex": marks.of_patient("sex")["code"].str.extract(r"(?i)//([FM])")[0].str.upper(),
                "ethnicity": entered["race"],
                "surgical_icu": self.flag(stays["code"], "surgical_icu"),
                **{name: self.flag(route, name) for name in ("emergency", "urgent")},
                "readmission": readmissions(subject + " " + entered["at"].astype("str"), admitted),
                "hours_before_icu": hours_between(entered["at"], admitted),
            }
        )

    def open(self, table: str, required: Sequence[str]) -> OpenTable | None:
        if table not in ("points", "spans"):
            return super().open(table, required)
        query = POINTS if table == "points" else SPANS
        return OpenTable(self.database.sql(query).columns, partial(self._parts, query), lambda _: str(self.folder))

    def _parts(self, query: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._explained(), self.database.cursor() as cursor:
            yield from cursor.sql(query).select(*map(duckdb.ColumnExpression, columns)).to_arrow_reader(1 << 18)

    def _view(self) -> None:
        """Every file as one view, with the columns that only some datasets have."""
        data = self.folder / "data" if (self.folder / "data").is_dir() else self.folder
        paths = [path for path in sorted(data.rglob("*.parquet")) if path.parent.name != "metadata"]
        if not paths:
            raise ForkpointError(f"{data} has no Parquet files")
        files = self.database.read_parquet(
            [glob.escape(str(path.resolve())) for path in paths], union_by_name=True, hive_partitioning=False
        )
        types = dict(zip(files.columns, map(str, files.types), strict=True))
        if missing := [name for name in REQUIRED if name not in types]:
            raise ForkpointError(f"the files in {data} have no column named {', '.join(missing)}")
        ids = [
            f"{name}{'::BIGINT' * (types[name] in FLOATS)}::VARCHAR" if name in types else "NULL::VARCHAR"
            for name in IDS
        ]
        texts = [f"{name if name in types else 'NULL'}::VARCHAR" for name in TEXTS]
        time = "make_timestamp(epoch_us(time))" if "ZONE" in types["time"] else "time::TIMESTAMP"
        extra = [f"{value} AS {name}" for value, name in zip(ids + texts, IDS + TEXTS, strict=True)]
        subject = "subject_id::BIGINT" if types["subject_id"] in FLOATS else "subject_id"
        standard = [f"{subject} AS subject_id", f"{time} AS time", "code::VARCHAR AS code", "numeric_value"]
        files.select(", ".join(standard + extra)).create_view("data")
        cases = " ".join(f"WHEN regexp_matches(code, ${kind}, 'i') THEN '{kind}'" for kind in PATTERNS)
        self.database.execute(KINDS.format(cases=cases), {kind: self.map.patterns[kind] for kind in PATTERNS})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            raise ForkpointError(f"{self.folder} cannot be read as MEDS: {str(error).splitlines()[0][:300]}") from None
