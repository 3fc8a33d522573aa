"""From a reader's raw rows to a cohort: units converted, artefacts dropped and counted, infusions as rate changes.

A reader fills two tables. `stays` has the cohort's stay columns. `raw` is created here: a row's `ended` closes an
infusion, `weight` converts a dose, and `dropped` is the reader's own reason to leave the row out.
"""

import duckdb
import pandas as pd

from forkpoint.cohort.cohort import Cohort
from forkpoint.cohort.concepts import catalogue

LOOK_BACK = "INTERVAL 24 HOUR"
"""Results from this long before admission are still what the ICU team goes by."""

RAW = """
CREATE TABLE raw (
    stay_id BIGINT, time TIMESTAMP, available TIMESTAMP, ended TIMESTAMP, concept VARCHAR, secondary BOOLEAN,
    value DOUBLE, unit VARCHAR, weight DOUBLE, dropped VARCHAR
)
"""

USABLE_STAYS = """
DELETE FROM stays
WHERE stay_id IS NULL OR subject_id IS NULL OR admitted IS NULL OR discharged IS NULL OR discharged <= admitted
"""

CHECKED = f"""
CREATE TABLE checked AS
WITH converted AS (
    SELECT raw.*, kind, low, high, may_be_fraction, admitted, discharged, conversions.concept IS NULL AS unknown_unit,
           (value + shift) * times / "over" / if(by_weight, nullif(weight, 0), 1) AS scaled
    FROM raw
    JOIN concepts USING (concept)
    LEFT JOIN stays USING (stay_id)
    LEFT JOIN conversions ON conversions.concept = raw.concept
        AND written = lower(replace(coalesce(raw.unit, concepts.unit), ' ', ''))
), ranged AS (
    SELECT *, round(if(may_be_fraction AND scaled <= 1, 100 * scaled, scaled), 9) AS stored,
           coalesce(stored BETWEEN low AND high, false) AS possible
    FROM converted
)
SELECT stay_id, time, greatest(time, available) AS available, ended, concept, kind, secondary,
       CASE WHEN possible THEN stored WHEN value = 0 THEN 0 END AS value,
       CASE
           WHEN dropped IS NOT NULL THEN dropped
           WHEN admitted IS NULL THEN 'no such stay'
           WHEN time IS NULL THEN 'no time'
           WHEN time > discharged OR coalesce(ended, time) < admitted - {LOOK_BACK} THEN 'outside the stay'
           WHEN kind = 'infusion' THEN if(ended <= time, 'ended before it began', NULL)
           WHEN value IS NULL THEN 'no value'
           WHEN unknown_unit THEN 'unknown unit'
           WHEN NOT possible THEN 'impossible value'
       END AS dropped
FROM ranged
"""

NOTES = """
SELECT concept || ': ' || coalesce('dropped, ' || dropped, 'kept as running, dose unknown') AS note, count(*)
FROM checked WHERE dropped IS NOT NULL OR value IS NULL GROUP BY note ORDER BY note
"""

# Overlapping orders of one drug add up. A live feed cannot know when an infusion will end, so neither does an event.
EVENTS = """
WITH kept AS (FROM checked WHERE dropped IS NULL),
orders AS (FROM kept WHERE kind = 'infusion'),
changes AS (
    SELECT stay_id, concept, time FROM orders UNION SELECT stay_id, concept, ended FROM orders WHERE ended IS NOT NULL
),
events AS (
    SELECT stay_id, time, available, concept, value, secondary FROM kept WHERE kind = 'reading'
    UNION ALL
    SELECT stay_id, time, available, concept, round(sum(value), 6), false FROM kept WHERE kind = 'amount'
    GROUP BY stay_id, time, available, concept
    UNION ALL
    SELECT c.stay_id, c.time, c.time, c.concept,
           if(count(o.time) > count(o.value), NULL, round(coalesce(sum(o.value), 0), 9)), false
    FROM changes c LEFT JOIN orders o ON o.stay_id = c.stay_id AND o.concept = c.concept
        AND o.time <= c.time AND c.time < coalesce(o.ended, 'infinity')
    GROUP BY c.stay_id, c.time, c.concept
)
SELECT events.* FROM events JOIN stays USING (stay_id)
ORDER BY admitted, stay_id::VARCHAR, available, time, concept, secondary, value
"""


def clean(database: duckdb.DuckDBPyConnection, source: str) -> Cohort:
    """The cohort that the database's `stays` and `raw` tables describe."""
    _register_catalogue(database)
    [(unusable,)] = database.execute(USABLE_STAYS).fetchall()
    database.execute(CHECKED)
    database.execute("DROP TABLE raw")
    notes = dict(database.execute(NOTES).fetchall())
    if unusable:
        notes["stays: dropped, no id or no admission and later discharge"] = unusable
    stays = database.execute(
        "SELECT * REPLACE (stay_id::VARCHAR AS stay_id, subject_id::VARCHAR AS subject_id) FROM stays"
    ).df()
    events = database.sql(EVENTS).to_arrow_table().to_pandas(categories=["concept"])
    return Cohort.build(stays, events, source=source, simulated=False, notes=notes)


def _register_catalogue(database: duckdb.DuckDBPyConnection) -> None:
    known = catalogue()
    concepts = [
        {"concept": name, "low": concept.range[0], "high": concept.range[1], **concept.model_dump(exclude={"range"})}
        for name, concept in known.concepts.items()
    ]
    conversions = [
        {**conversion.model_dump(), "concept": name, "written": written}
        for name, concept in known.concepts.items()
        for conversion in known.conversions_to(concept.unit)
        for written in conversion.written
    ]
    database.register("concepts", pd.DataFrame(concepts))
    database.register("conversions", pd.DataFrame(conversions))
