"""The events that are made from several rows, worked out in DuckDB, out of core.

Amounts of one moment add up, orders become changes of rate, and a GCS is made from its parts.
"""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from forkpoint.base.records import NO_TIME, Floats, Ints
from forkpoint.cohort.concepts import Concept, catalogue

MEMORY = "1200MB"
"""Beyond this, DuckDB spills to disk."""
EVENTS_PER_PART = 1 << 19
USED_READINGS = ("weight", "po2")
EVENTS = {"stay": "INT", "time": "BIGINT", "available": "BIGINT", "concept": "SMALLINT"}
EVENTS |= {"value": "DOUBLE", "secondary": "BOOL"}
ROWS = EVENTS | {
    "ended": "BIGINT",
    "lapse": "BIGINT",
    "by_weight": "BOOL",
    "weight": "DOUBLE",
    "identity": "UBIGINT",
}

ADMISSION_WEIGHTS = "INSERT INTO events SELECT stay, admitted, admitted, $weight, weight, true FROM stays"

DISTINCT_ROWS = f"""
CREATE TABLE kept AS
SELECT stay, time, min(available) AS available, concept, secondary, by_weight, count(*) - 1 AS repeats,
       nullif(value, 'nan') AS value, nullif(weight, 'nan') AS weight,
       nullif(ended, {NO_TIME}) AS ended, nullif(lapse, 0) AS lapse
FROM given GROUP BY stay, time, concept, secondary, by_weight, given.value, given.weight, given.ended,
    given.lapse, identity
"""

PASSED_ON = """
INSERT INTO events SELECT stay, time, available, concept, value, secondary FROM kept WHERE concept IN ($weight, $po2)
"""

AMOUNTS = """
INSERT INTO events
SELECT stay, time, available, concept, round(sum(value), 6), false
FROM kept JOIN concepts USING (concept) WHERE kind = 'amount' GROUP BY stay, time, available, concept
"""

GCS = """
INSERT INTO events
SELECT stay, time, max(available), $gcs, sum(value), true
FROM (
    SELECT stay, time, concept, min(available) AS available, arg_min(value, (available, value)) AS value
    FROM kept WHERE concept IN ($gcs_eye, $gcs_verbal, $gcs_motor) GROUP BY ALL
) GROUP BY stay, time HAVING count(*) = 3
"""

VENOUS = """
DELETE FROM events USING kept
WHERE events.concept = $po2 AND kept.concept = $venous_sample
    AND events.stay = kept.stay AND events.time = kept.time
"""

# A dose is by the row's weight, else by the stay's, else by the last one known. A later weighing would be hindsight.
DOSES = """
CREATE TABLE doses AS
WITH weighed AS (
    SELECT stay, available, arg_max(value, (time, NOT secondary, -value)) AS weight
    FROM events WHERE concept = $weight GROUP BY ALL
)
SELECT stay, kept.available, time, concept, ended, lapse, kind,
       if(by_weight, value / coalesce(kept.weight, stays.weight, weighed.weight), value) AS rate,
       if(rate BETWEEN 0 AND high, round(rate, 9), NULL) AS dose
FROM kept JOIN concepts USING (concept) LEFT JOIN stays USING (stay)
ASOF LEFT JOIN (SELECT stay AS weighed_stay, available, weight FROM weighed) weighed
    ON stay = weighed_stay AND kept.available >= weighed.available
WHERE lasts
"""

# A row with no end sets the rate: it closes what ran before, and holds until the next row or until it lapses.
ORDERS = """
CREATE TABLE orders AS
WITH settings AS (
    SELECT stay, concept, time, min(available) AS available, NULL::BIGINT AS ended, time + max(lapse) AS lapses,
           arg_min_null(dose, (available, -coalesce(dose, -1))) AS dose
    FROM doses WHERE ended IS NULL GROUP BY stay, concept, time
), every AS (
    FROM settings
    UNION ALL BY NAME
    SELECT stay, concept, time, available, dose, ended FROM doses WHERE ended IS NOT NULL
), followed AS (
    SELECT *, min(time) OVER later AS next_row, min(time) FILTER (ended IS NULL) OVER later AS next_setting
    FROM every
    WINDOW later AS (PARTITION BY stay, concept ORDER BY time RANGE BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
)
SELECT stay, concept, time, available, dose,
       if(ended IS NULL, least(next_row, lapses), least(ended, next_setting)) AS until
FROM followed
"""

# Overlapping orders add up, and a total is known only when all its orders are.
# A live feed cannot know when an infusion will end, so neither does an event.
CHANGES = """
INSERT INTO events
WITH edges AS (
    SELECT stay, concept, time, available, 1 AS sign, dose FROM orders
    UNION ALL
    SELECT stay, concept, until, greatest(until, available), -1, dose FROM orders WHERE until IS NOT NULL
), moments AS (
    SELECT stay, concept, time, coalesce(max(available) FILTER (sign = 1), max(available)) AS available,
           sum(sign * coalesce(dose, 0)::DECIMAL(18, 9)) AS change, sum(sign * (dose IS NULL)::INT) AS unknowns
    FROM edges GROUP BY stay, concept, time
), awaited AS (
    SELECT m.stay, m.concept, m.time, max(late.available) AS known
    FROM moments m JOIN (FROM orders WHERE available > time) late ON m.stay = late.stay AND m.concept = late.concept
        AND late.time < m.time AND m.time < least(late.until, late.available)
    GROUP BY ALL
), totals AS (
    SELECT stay, concept, time, greatest(available, known) AS available,
           if(sum(unknowns) OVER so_far > 0, 'nan'::DOUBLE, (sum(change) OVER so_far)::DOUBLE) AS total
    FROM moments LEFT JOIN awaited USING (stay, concept, time)
    WINDOW so_far AS (PARTITION BY stay, concept ORDER BY time)
), stated AS (
    SELECT * EXCLUDE (total), if(kind = 'infusion', round(total, 9), least(total, 1)) AS value
    FROM totals JOIN concepts USING (concept)
)
SELECT stay, time, available, concept, value, false FROM stated
WINDOW in_time AS (PARTITION BY stay, concept ORDER BY time)
QUALIFY value IS DISTINCT FROM lag(value) OVER in_time OR available < max(available) OVER in_time
"""

COUNTS = {
    "dropped, repeated row": "SELECT concept, sum(repeats) FROM kept GROUP BY concept",
    "kept as running, dose unknown": "SELECT concept, count(*) FROM doses WHERE dose IS NULL GROUP BY concept",
}


def needs_assembly(name: str, concept: Concept) -> bool:
    """Other readings are events as they stand."""
    return concept.kind != "reading" or concept.is_state or name in (*USED_READINGS, *catalogue().parts)


class Assembly:
    def __init__(self, database: duckdb.DuckDBPyConnection, concepts: dict[str, Concept]) -> None:
        self._database, self._concepts = database, concepts
        for table, columns in (("events", EVENTS), ("given", ROWS)):
            database.execute(f"CREATE TABLE {table} ({', '.join(map(' '.join, columns.items()))})")

    def add(self, rows: pa.Table) -> None:
        """Rows with the columns of `ROWS`, of concepts for which `needs_assembly` holds."""
        self._database.from_arrow(rows.select(list(ROWS))).insert_into("given")

    def add_weights(self, admitted: Ints, weight: Floats) -> None:
        """Those of the stays on admission."""
        stay = np.flatnonzero(~np.isnan(weight))
        self._database.register("stays", pa.table({"stay": stay, "admitted": admitted[stay], "weight": weight[stay]}))
        self._run(ADMISSION_WEIGHTS)

    def finish(self, notes: Counter[str]) -> None:
        database, names = self._database, list(self._concepts)
        described = [
            {"concept": n, "kind": it.kind, "high": it.range[1], "lasts": it.kind == "infusion" or it.is_state}
            for n, it in enumerate(self._concepts.values())
        ]
        database.register("concepts", pa.Table.from_pylist(described))
        for statement in (DISTINCT_ROWS, PASSED_ON, AMOUNTS, GCS, DOSES, ORDERS, CHANGES):
            self._run(statement)
        notes["po2: dropped, venous sample"] += self._run(VENOUS)
        for what, query in COUNTS.items():
            notes.update({f"{names[concept]}: {what}": count for concept, count in database.execute(query).fetchall()})
        for table in ("given", "kept", "doses", "orders"):
            database.execute(f"DROP TABLE {table}")

    def stays_with(self, names: list[str]) -> list[int]:
        numbers = [list(self._concepts).index(name) for name in names]
        found = self._database.execute("SELECT DISTINCT stay FROM events WHERE concept IN ?", [numbers])
        return [stay for (stay,) in found.fetchall()]

    def events(self) -> Iterator[dict[str, NDArray[Any]]]:
        for part in self._database.table("events").to_arrow_reader(EVENTS_PER_PART):
            yield {name: part[name].to_numpy(zero_copy_only=False) for name in EVENTS}

    def _run(self, statement: str) -> int:
        """Return how many rows it touched. In it, `$name` is that concept's number."""
        numbers = {name: list(self._concepts).index(name) for name in re.findall(r"\$(\w+)", statement)}
        return int(self._database.execute(statement, numbers).fetchall()[0][0])


@contextmanager
def scratch_database(beside: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database that spills inside this private folder, and never downloads an extension."""
    with tempfile.TemporaryDirectory(dir=beside) as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": spill,
            "memory_limit": MEMORY,
        }
        with duckdb.connect(config=settings) as database:
            # Each thread needs its share of the memory.
            [(threads,)] = database.execute("SELECT least(current_setting('threads'), 4)").fetchall()
            database.execute(f"SET threads = {threads}; SET enable_progress_bar = false")
            yield database
