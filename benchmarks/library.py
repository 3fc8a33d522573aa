"""Python calls, beside the libraries that do the same job."""

import duckdb
import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from forkpoint.cohort import read_mimic4
from forkpoint.regions import count_neighbours
from timing import header, row, seconds


def measure(scratch):
    header("Work", "Forkpoint", "Baseline", "Baseline / Forkpoint")
    for rows in (500_000, 20_000_000):
        compare_ingest(scratch / str(rows), rows)
    count_neighbours([[0.0]], [0], [0], 1)
    for rows, radius in ((5000, 0.9), (100_000, 0.55), (100_000, 1.1)):
        compare_neighbours(rows, radius)


def compare_ingest(folder, rows):
    stays, start = rows // 5000, "TIMESTAMP '2150-01-01'"
    when = f"{start} + INTERVAL (i // {stays}) MINUTE"
    who = f"i % {stays} AS subject_id, i % {stays} AS hadm_id, i % {stays} AS stay_id"
    charted = f"{who}, {when} AS charttime, {when} AS storetime, 40 + hash(i) % 60 AS value, value AS valuenum"
    tables = {
        "hosp/patients": (stays, f"{who}, 'F' AS gender, 60 AS anchor_age, 2150 AS anchor_year"),
        "hosp/admissions": (stays, f"{who}, {start} AS dischtime, NULL AS deathtime, 0 AS hospital_expire_flag"),
        "icu/icustays": (stays, f"{who}, {start} AS intime, {start} + INTERVAL 4 DAY AS outtime"),
        # About one chart row in seven is of an item that Forkpoint reads, as in the open demo.
        "icu/chartevents": (rows, f"{charted}, if(hash(i + 1) % 7 = 0, 220052, i % 900) AS itemid, 'mmHg' AS valueuom"),
        "hosp/labevents": (rows // 7, f"{charted}, if(i % 7 = 0, 51265, i % 900) AS itemid, 'K/uL' AS valueuom"),
        "icu/outputevents": (rows // 70, f"{charted}, 226559 AS itemid, 'ml' AS valueuom"),
        "icu/inputevents": (
            rows // 300,
            f"{who}, 221906 AS itemid, {when} AS starttime, starttime + INTERVAL 1 MINUTE AS endtime, 1 AS amount, "
            "'mg' AS amountuom, 0.1 AS rate, 'mcg/kg/min' AS rateuom, 80 AS patientweight, "
            "'01-Drips' AS ordercategoryname, 'Stopped' AS statusdescription",
        ),
    }
    for name, (count, columns) in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        duckdb.sql(f"SELECT {columns} FROM range({count}) numbers(i)").write_csv(str(folder / f"{name}.csv.gz"))
    ours = seconds(lambda: read_mimic4(folder), 3)
    scan = seconds(lambda: [duckdb.read_csv(path).max("COLUMNS(*)").fetchall() for path in folder.glob("*/*.gz")], 3)
    row(
        f"`read_mimic4`, {rows:,} chart rows", f"{ours:.2f} s", f"DuckDB's bare scan {scan:.2f} s", f"{scan / ours:.1f}"
    )


def compare_neighbours(rows, radius):
    random = np.random.default_rng(rows)
    # Weights fall off as a learned kernel's do.
    points = random.normal(size=(rows, 20)) * 0.8 ** np.arange(20)
    actions, stays = random.choice(4, rows, p=[0.83, 0.03, 0.12, 0.02]), np.arange(rows) // 10
    pair = 4 * stays + actions

    def counted(find):
        counts = np.empty((rows, 4), np.int64)
        for first in range(0, rows, 2000):
            for index, near in enumerate(find(points[first : first + 2000]), first):
                seen = np.zeros((stays[-1] + 1, 4), bool)
                seen.reshape(-1)[pair[near]] = True
                seen[stays[index]] = False
                counts[index] = np.bincount(np.flatnonzero(seen) % 4, minlength=4)
        return counts

    def scikit_learn():
        index = NearestNeighbors(radius=radius, algorithm="brute", n_jobs=-1).fit(points)
        return counted(lambda part: index.radius_neighbors(part, return_distance=False))

    def scipy():
        tree = KDTree(points)
        return counted(lambda part: tree.query_ball_point(part, radius, workers=-1, return_sorted=False))

    results = []
    ours = seconds(lambda: results.append(count_neighbours(points, actions, stays, radius)), 3)
    peers = {"scikit-learn": scikit_learn, "SciPy": scipy}
    best, name = min((seconds(lambda peer=peer: results.append(peer())), name) for name, peer in peers.items())
    assert all(np.array_equal(result, results[0]) for result in results)
    work = f"`count_neighbours`, {rows:,} rows, {results[0].sum(axis=1).mean():,.0f} neighbours each"
    row(work, f"{ours:.2f} s", f"{name} {best:.2f} s", f"{best / ours:.1f}")
