"""When an alert fires, and when it ends. This is a pure state machine, with one step for each evaluation."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from forkpoint.base.records import HOUR, MINUTE, Record
from forkpoint.features.events import EARLIEST

ENTERED, LEFT, WITHDRAWN, SUPPRESSED = "entered", "left", "withdrawn", "suppressed"
REMEMBERED = 6
"""How many of a stay's alerts can still be withdrawn."""


class AlertRules(Record):
    dwell_minutes: float = Field(default=0.0, ge=0, le=24 * 60)
    """How long a change of region must last to count."""
    refractory_hours: float = Field(default=1.0, ge=0, le=72)
    """After an alert, how long the next waits, unless its region has a higher death rate."""
    silent: bool = False
    """Alerts are recorded, and do not reach the bedside."""
    grid_only: bool = False
    """Evaluate only at the times on which the model was trained."""


class Told(NamedTuple):
    """An alert that was raised."""

    episode: int
    time: int
    model: str
    region: int
    risk: float
    silent: bool
    advice: str = ""
    revision: int = 0
    """Of the reviews under which that advice was last known to stand."""
    answer: str = ""


class Presence(NamedTuple):
    model: str = ""
    region: int = 0
    """Where the stay has settled. 0 is in none, or not assessable."""
    episodes: int = 0
    """How many times it has entered a region."""
    seen: int = 0
    """Where it was at the last evaluation."""
    since: int = 0
    """While those two differ, since when."""
    held: bool = False
    """The alert for this entry is still owed."""
    told: tuple[Told, ...] = ()
    snoozed_until: int = EARLIEST
    snoozed_risk: float = 0

    @property
    def open(self) -> Told | None:
        """The alert that has not yet ended."""
        return self.told[-1] if self.region and not self.held and self.told else None


class Move(NamedTuple):
    kind: str
    episode: int
    region: int
    reason: str = ""
    alert: Told | None = None
    """The one that is raised or ended."""


def step(
    before: Presence, time: int, region: int, obstacle: str, risks: Sequence[float], rules: AlertRules
) -> tuple[Presence, list[Move]]:
    """`risks` has each region's death rate, after a 0 for none. `obstacle` says why the stay cannot be assessed."""
    now, moves, worse = before._replace(seen=region), list[Move](), False
    if region == before.region:
        if before.seen not in (0, region):
            moves.append(Move(SUPPRESSED, before.episodes, before.seen, "left within the dwell time"))
    else:
        since, previous = time if before.seen == before.region else before.since, before.region or before.seen
        worse = bool(previous) and risks[region] > risks[previous]
        if not (worse or obstacle or time - since >= rules.dwell_minutes * MINUTE):
            return now._replace(since=since), moves
        moves += ended(before, obstacle or (f"moved to region {region}" if region else "in no region now"))
        now = now._replace(region=region, episodes=before.episodes + bool(region), held=bool(region))
    if now.held:
        if worse or not (reason := _why_quiet(now, time, risks[region], rules)):
            told = Told(now.episodes, time, now.model, region, risks[region], rules.silent)
            moves.append(Move(ENTERED, now.episodes, region, alert=told))
            now = now._replace(held=False, told=(*now.told, told)[-REMEMBERED:])
        elif region != before.region:
            moves.append(Move(SUPPRESSED, now.episodes, region, reason))
    return now, moves


def ended(presence: Presence, reason: str) -> list[Move]:
    return [Move(LEFT, alert.episode, presence.region, reason, alert)] if (alert := presence.open) else []


def adopted(
    before: Presence, model: str, region: int, risks: Sequence[float], obstacle: str = ""
) -> tuple[Presence, list[Move]]:
    """Under another version. Whoever was in a region and still is in one has been told already."""
    if not (before.region and region):
        moves = ended(before, f"cannot be assessed by {model}: {obstacle}" if obstacle else f"in no region of {model}")
        return before._replace(model=model, region=0, seen=0, held=False), moves
    told = before.told
    if before.open:
        told = (*told[:-1], told[-1]._replace(risk=risks[region], revision=-1))
    return before._replace(model=model, region=region, seen=region, told=told), []


def made_audible(before: Presence) -> Presence:
    """When silent mode ends, the alerts that nobody heard do not count."""
    owed = before.held or bool(before.open and before.open.silent)
    return before._replace(held=owed, told=tuple(alert for alert in before.told if not alert.silent))


def without_evidence(before: Presence, then: Sequence[int], now: int) -> tuple[Presence, list[Move]]:
    """After the record was amended. `then` has the region that it now shows at the time of each alert.

    An open alert stands if other evidence puts the patient in its region.
    """
    void = [
        alert
        for alert, region in zip(before.told, then, strict=True)
        if (region != alert.region if alert.model == before.model else not region)
        and not (alert is before.open and now == before.region)
    ]
    after = before._replace(told=tuple(alert for alert in before.told if alert not in void))
    if before.open in void:
        after = after._replace(region=0, seen=0)
    reason = "what it rested on was corrected or retracted"
    return after, [Move(WITHDRAWN, alert.episode, alert.region, reason, alert) for alert in void]


def _why_quiet(presence: Presence, time: int, risk: float, rules: AlertRules) -> str:
    if time < presence.snoozed_until and risk <= presence.snoozed_risk:
        return "snoozed"
    if any(time < alert.time + rules.refractory_hours * HOUR and risk <= alert.risk for alert in presence.told):
        return "within the refractory period"
    return ""
