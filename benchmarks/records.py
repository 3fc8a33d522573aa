"""Ingest beside DuckDB's bare scan, and features beside vectorised pandas."""

import shutil
import time

import duckdb

from timing import forkpoint, result, seconds

PAPER_STAYS = 15_653
CHART_ROWS_PER_STAY = 5000
LARGE_CASES = (("csv.gz", 0.17), ("csv", 0.17), ("csv", 1))
"""Forkpoint reads 17% of the open demo's chart rows."""
VITALS = "[220052, 220045, 220050, 220051, 220277][i % 5 + 1]"
VITAL_UNITS = "['mmHg', 'bpm', 'mmHg', 'mmHg', '%'][i % 5 + 1]"


def measure(scratch):
    for rows, ending, share in ((500_000, "csv.gz", 0.17), *((50_000_000, *case) for case in LARGE_CASES)):
        write_mimic4(scratch / "source", rows, ending, share)
        compare_ingest("mimic4", scratch, f"{rows:,} rows, .{ending}, {share:.0%} mapped")
    write_plain(scratch / "source", 50_000_000)
    compare_ingest("csv", scratch, "50,000,000 rows, .csv, 100% mapped")

    for stays in (200, PAPER_STAYS, 4 * PAPER_STAYS):
        compare_features(stays)


def compare_ingest(kind, scratch, size):
    started = time.perf_counter()
    memory = forkpoint("ingest", kind, scratch / "source", "--out", scratch / "cohort")
    ours, files = time.perf_counter() - started, list((scratch / "source").rglob("*.csv*"))
    with connection() as database:
        scan = seconds(lambda: [database.read_csv(str(path)).max("COLUMNS(*)").fetchall() for path in files])
    result(f"`ingest {kind}`", size, ours, "DuckDB's bare scan", scan, more=f", {memory:.1f} GB")
    for folder in ("source", "cohort"):
        shutil.rmtree(scratch / folder)


def compare_features(stays):
    import pandas as pd

    from forkpoint.cohort import simulate_icu
    from forkpoint.features import decision_table
    from pandas_features import pandas_table

    cohort = simulate_icu(stays, seed=13)
    ours, theirs = decision_table(cohort).frame, pandas_table(cohort)
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=1e-6)
    del ours, theirs
    fast, slow = seconds(lambda: decision_table(cohort), 3), seconds(lambda: pandas_table(cohort), 3)
    result("`decision_table`", f"{stays:,} stays", fast, "vectorised pandas", slow)


def connection():
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
    return database


def write(folder, ending, tables):
    with connection() as database:
        for name, (count, columns) in tables.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            database.sql(f"SELECT {columns} FROM range({count}) numbers(i)").write_csv(f"{folder / name}.{ending}")


def write_mimic4(folder, rows, ending, share):
    """With the columns of the real tables that are large, and stays mixed together."""
    stays, start = rows // CHART_ROWS_PER_STAY, "TIMESTAMP '2150-01-01'"
    stay = f"hash(i // 5) % {stays}"
    when = f"{start} + INTERVAL (hash(i // 5, 1) % 5760) MINUTE"

    def who(number):
        return f"10000000 + {number} AS subject_id, 20000000 + {number} AS hadm_id, 30000000 + {number} AS stay_id"

    def charted(item, unit, read):
        return (
            f"{who(stay)}, 10000 + i % 999 AS caregiver_id, {when} AS charttime, "
            f"charttime + INTERVAL (hash(i // 5, 2) % 40) MINUTE AS storetime, "
            f"if(hash(i, 3) % 100 < {100 * read}, {item}, 230000 + hash(i, 4) % 1500) AS itemid, "
            f"45 + hash(i, 5) % 55 AS value, value AS valuenum, {unit} AS valueuom, 0 AS warning"
        )

    tables = {
        "hosp/patients": (stays, f"{who('i')}, 'F' AS gender, 60 AS anchor_age, 2150 AS anchor_year"),
        "hosp/admissions": (stays, f"{who('i')}, {start} AS dischtime, NULL AS deathtime, 0 AS hospital_expire_flag"),
        "icu/icustays": (stays, f"{who('i')}, {start} AS intime, {start} + INTERVAL 4 DAY AS outtime"),
        "icu/chartevents": (rows, charted(VITALS, VITAL_UNITS, share)),
        "hosp/labevents": (rows // 7, charted(51265, "'K/uL'", 0.4)),
        "icu/outputevents": (rows // 70, charted(226559, "'ml'", 0.8)),
        "icu/inputevents": (
            rows // 33,
            f"{who(stay)}, if(i % 10 = 0, 221906, 220949) AS itemid, {when} AS starttime, "
            "starttime + INTERVAL 45 MINUTE AS endtime, 1 AS amount, 'mg' AS amountuom, (1 + i % 30) / 100 AS rate, "
            "'mcg/kg/min' AS rateuom, i AS orderid, 80 AS patientweight, '01-Drips' AS ordercategoryname, "
            "'Stopped' AS statusdescription",
        ),
    }
    write(folder, ending, tables)


def write_plain(folder, rows):
    stays, start = rows // 1000, "TIMESTAMP '2024-01-01'"
    events = (
        f"hash(i // 5) % {stays} AS stay_id, {start} + INTERVAL (hash(i // 5, 1) % 5760) MINUTE AS time, "
        "['map', 'heart_rate', 'systolic', 'diastolic', 'spo2'][i % 5 + 1] AS concept, "
        f"45 + hash(i) % 55 AS value, {VITAL_UNITS} AS unit"
    )
    admissions = f"i AS stay_id, {start} AS admitted, {start} + INTERVAL 4 DAY AS discharged"
    write(folder, "csv", {"stays": (stays, admissions), "events": (rows, events)})
