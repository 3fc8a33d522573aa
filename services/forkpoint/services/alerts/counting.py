"""What a worker adds to its metrics for a batch that it has committed."""

import time
from collections import Counter
from collections.abc import Sequence

from forkpoint.alerting.entry_rule import ENTERED, LEFT, SUPPRESSED, WITHDRAWN
from forkpoint.alerting.messages import ACKNOWLEDGED, OVERRIDDEN, SNOOZED, Entry, Feed, StayMessage
from forkpoint.alerting.stay import Outcome, Ward
from forkpoint.services import metrics
from forkpoint.services.alerts.keys import LIVE


def begin_counts() -> None:
    """Prometheus sees only a counter's rises, and would miss the first alert of each kind."""
    for kind in (ENTERED, LEFT, WITHDRAWN, ACKNOWLEDGED, SNOOZED, OVERRIDDEN):
        metrics.ALERTS.labels(LIVE, "alerts", kind)
    metrics.ALERTS.labels(LIVE, "suppressed", SUPPRESSED)


def count_batch(lane: str, logs: Sequence[tuple[Ward, Sequence[Entry]]], outcome: Outcome, dead: int) -> None:
    def label(feed: Feed) -> str:
        """Anyone can name a feed, so only its kind is a label."""
        return lane if lane != LIVE else "simulated" if feed.simulated else LIVE

    events = Counter[str]()
    for _, entries in logs:
        for entry in entries:
            events[label(entry.feed)] += sum(len(it.events) for it in entry.messages if isinstance(it, StayMessage))
    for feed, count in events.items():
        metrics.EVENTS.labels(feed).inc(count)
    for stream, notices in (("alerts", outcome.alerts), ("suppressed", outcome.suppressed), ("shadow", outcome.shadow)):
        for notice in notices:
            metrics.ALERTS.labels(label(notice.whom.feed), stream, notice.kind).inc()
            if (lane, stream, notice.kind) == (LIVE, "alerts", ENTERED):
                metrics.ALERT_SECONDS.observe(max(0, time.time() - notice.time / 1e6))
    if dead:
        metrics.REFUSALS.labels("stream", "dead letter").inc(dead)
