"""The MIMIC-IV reader. Item ids are in `mimic4.toml`."""

import tomllib
from importlib.resources import files
from pathlib import Path

import pyarrow as pa

from forkpoint.base.errors import ForkpointError
from forkpoint.base.progress import Progress, silent
from forkpoint.cohort.cleaning import LOOK_BACK, RAW, clean
from forkpoint.cohort.cohort import Cohort
from forkpoint.cohort.concepts import catalogue
from forkpoint.cohort.source_tables import SourceTable, scratch_database

ID, TIME, NUMBER, TEXT = "BIGINT", "TIMESTAMP", "DOUBLE", "VARCHAR"
CHARTED = {"itemid": ID, "charttime": TIME, "storetime": TIME, "valueuom": TEXT}
ITEM_SCHEMA = pa.schema(
    [("itemid", pa.int64()), ("secondary", pa.bool_())]
    + [(name, pa.string()) for name in ("concept", "kind", "unit", "true_text", "category")]
)

# Each file, the columns that it must have, and the statement that reads it. Later statements use earlier tables.
STEPS: dict[str, tuple[dict[str, str], str]] = {
    "hosp/patients": (
        {"subject_id": ID, "gender": TEXT, "anchor_age": ID, "anchor_year": ID},
        "CREATE TABLE patients AS SELECT DISTINCT subject_id, gender, anchor_age, anchor_year FROM {rows}",
    ),
    "hosp/admissions": (
        {"hadm_id": ID, "dischtime": TIME, "deathtime": TIME, "hospital_expire_flag": ID},
        """CREATE TABLE admissions AS
        SELECT DISTINCT hadm_id, dischtime,
               coalesce(deathtime, if(hospital_expire_flag = 1, dischtime, NULL)) AS died_at
        FROM {rows}""",
    ),
    "icu/icustays": (
        {"subject_id": ID, "hadm_id": ID, "stay_id": ID, "intime": TIME, "outtime": TIME},
        """CREATE TABLE stays AS
        SELECT stay_id, subject_id, intime AS admitted, coalesce(outtime, dischtime) AS discharged, died_at,
               coalesce(died_at, greatest(dischtime, outtime)) AS last_seen,
               anchor_age + year(intime) - anchor_year AS age, gender AS sex,
               admissions.hadm_id IS NOT NULL AND patients.subject_id IS NOT NULL AS linked
        FROM {rows} LEFT JOIN admissions USING (hadm_id) LEFT JOIN patients USING (subject_id)
        WHERE coalesce(stay_id, hadm_id) IS NOT NULL""",
    ),
    "icu/chartevents": (
        {**CHARTED, "stay_id": ID, "value": TEXT, "valuenum": NUMBER},
        """INSERT INTO raw BY NAME
        SELECT stay_id, charttime AS time, storetime AS available, concept, secondary, coalesce(valueuom, unit) AS unit,
               if(true_text IS NULL, valuenum, (lower(trim(value)) = lower(true_text))::DOUBLE) AS value
        FROM {rows} JOIN chartevents_items USING (itemid)""",
    ),
    # Laboratory rows name no stay, and often no admission.
    "hosp/labevents": (
        {**CHARTED, "subject_id": ID, "valuenum": NUMBER},
        f"""INSERT INTO raw BY NAME
        SELECT stay_id, charttime AS time, storetime AS available, concept, secondary, coalesce(valueuom, unit) AS unit,
               valuenum AS value, if(stay_id IS NULL, 'outside any ICU stay', NULL) AS dropped
        FROM {{rows}} labs JOIN labevents_items USING (itemid)
        LEFT JOIN stays ON stays.subject_id = labs.subject_id
            AND charttime BETWEEN admitted - {LOOK_BACK} AND discharged
        """,
    ),
    "icu/outputevents": (
        {**CHARTED, "stay_id": ID, "value": NUMBER},
        """INSERT INTO raw BY NAME
        SELECT stay_id, charttime AS time, storetime AS available, concept, secondary, valueuom AS unit, value,
               if(row_number() OVER (PARTITION BY outputs) > 1, 'repeated row', NULL) AS dropped
        FROM {rows} outputs JOIN outputevents_items USING (itemid)""",
    ),
    # A treatment is known to the team that gives it, however late they chart it, so `storetime` plays no part.
    # But how much of a bag went in is known only when it ends.
    "icu/inputevents": (
        {"stay_id": ID, "itemid": ID, "starttime": TIME, "endtime": TIME}
        | dict.fromkeys(["amount", "rate", "patientweight"], NUMBER)
        | dict.fromkeys(["amountuom", "rateuom", "ordercategoryname", "statusdescription"], TEXT),
        """INSERT INTO raw BY NAME
        SELECT stay_id, starttime AS time, endtime AS ended, concept, secondary, patientweight AS weight,
               if(kind = 'amount', endtime, NULL) AS available,
               if(kind = 'infusion', rate, amount) AS value,
               coalesce(if(kind = 'infusion', rateuom, amountuom), 'none given') AS unit,
               CASE
                   WHEN row_number() OVER (PARTITION BY inputs) > 1 THEN 'repeated row'
                   WHEN lower(statusdescription) = 'rewritten' THEN 'rewritten order'
                   WHEN category <> coalesce(ordercategoryname, '') THEN 'not ordered as a bolus'
                   WHEN kind = 'amount' AND endtime > starttime + INTERVAL 60 MINUTE THEN 'given over more than an hour'
               END AS dropped
        FROM {rows} inputs JOIN inputevents_items USING (itemid)""",
    ),
}


def read_mimic4(folder: str | Path, progress: Progress = silent) -> Cohort:
    """Read a MIMIC-IV download: the folder that holds `hosp` and `icu`."""
    folder = Path(folder)
    if not folder.is_dir():
        raise ForkpointError(f"there is no folder {folder}")
    tables = {name: SourceTable.find(folder, name, types) for name, (types, _) in STEPS.items()}
    with scratch_database() as database:
        for name, items in _item_tables().items():
            database.register(f"{name}_items", items)
        database.execute(RAW)
        for name, (_, statement) in STEPS.items():
            progress(f"Reading {name}")
            tables[name].run(database, statement)
        if unlinked := database.execute("SELECT stay_id FROM stays WHERE NOT linked ORDER BY stay_id").fetchall():
            raise ForkpointError(
                f"{len(unlinked)} ICU stays, the first being {unlinked[0][0]}, have no row in hosp/admissions or "
                f"hosp/patients, so their outcome or age is unknown; is the download in {folder} complete?"
            )
        progress("Converting units and dropping artefacts")
        return clean(database, "mimic4")


def _item_tables() -> dict[str, pa.Table]:
    concepts = catalogue().concepts
    return {
        table: pa.Table.from_pylist(
            [
                {"secondary": False, **group, "itemid": item, "kind": concepts[group["concept"]].kind}
                for group in groups
                for item in group["items"]
            ],
            ITEM_SCHEMA,
        )
        for table, groups in tomllib.loads((files(__package__) / "mimic4.toml").read_text("utf-8")).items()
    }
