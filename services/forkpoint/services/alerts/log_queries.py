"""Questions put to the decision log."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import redis

from forkpoint.alerting.entry_rule import ENTERED
from forkpoint.base.errors import ForkpointError
from forkpoint.services.alerts.alert_stream import AlertReader
from forkpoint.services.alerts.keys import ALERTS, SHADOW, SUPPRESSED

if TYPE_CHECKING:
    import pandas as pd


def evaluations(folder: Path, stay_id: str | None, since: datetime | None, until: datetime | None) -> "pd.DataFrame":
    wanted = {"stay_id = ?": stay_id, "time >= ?": since, "time <= ?": until}
    given = {test: value for test, value in wanted.items() if value is not None}
    return _asked(
        folder, f"SELECT * FROM read_parquet(?) WHERE {' AND '.join(given) or 'true'} ORDER BY time", *given.values()
    )


def shadow_pairs(folder: Path, champion: str, challenger: str) -> tuple["pd.DataFrame", datetime]:
    """How often each stay was in each pair of regions, and when the two first ran together."""
    pairs = _asked(
        folder,
        """SELECT feed || ' ' || stay_id AS subject_id, region AS region_1, challenger_region AS region_2,
        count(*) AS rows, min(epoch_us(time)) AS began
        FROM read_parquet(?) WHERE model = ? AND challenger = ? GROUP BY ALL""",
        champion,
        challenger,
    )
    return pairs, datetime.fromtimestamp(0 if pairs.empty else pairs["began"].min() / 1e6, UTC)


def shadow_alerts(client: redis.Redis, champion: str, challenger: str, since: datetime) -> tuple[int, int]:
    """How many each has raised for live feeds, heard or not, among the alerts that are still kept."""

    def count(stream: str, model: str) -> int:
        return sum(
            alert["kind"] == ENTERED
            and alert["model"] == model
            and not alert["feed"].startswith("replay-")
            and datetime.fromisoformat(alert["time"]) >= since
            for alert in AlertReader(client, stream=stream).read()
        )

    return count(ALERTS, champion) + count(SUPPRESSED, champion), count(SHADOW, challenger)


def _asked(folder: Path, query: str, *values: Any) -> "pd.DataFrame":
    if not (files := sorted(map(str, folder.glob("????-??-??/*.parquet")))):
        raise ForkpointError(f"the decision log in {folder} is empty; it fills while a stack evaluates patients")
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET TimeZone = 'UTC'")
            return database.execute(query, [files, *values]).df()
    except duckdb.Error as error:
        raise ForkpointError(f"the decision log in {folder} cannot be read: {str(error).splitlines()[0]}") from None
