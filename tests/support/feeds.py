"""Short arrival logs, written by hand."""

from datetime import UTC, datetime, timedelta

from forkpoint.alerting.messages import Feed, ModelChange, StayMessage
from forkpoint.alerting.offline import Offline
from forkpoint.base.records import MINUTE
from forkpoint.features.events import concept_id
from forkpoint.services import Event
from support.models import plain_decider
from support.records import low_maps

FEED = Feed("ward", False)
DECIDER = plain_decider()


def told(clock, *events, stay="a", status=0, **more):
    """Each event is a minute, a concept and a value."""
    rows = [(minute * MINUTE, minute * MINUTE, value, concept_id(concept), status) for minute, concept, value in events]
    return StayMessage(clock * MINUTE, stay, rows, **more)


ENTERING = told(70, (0, "admission", 1), *low_maps(1))


def watching(decider=DECIDER, **settings):
    return Offline(decider, ModelChange("m/1", **settings))


def entries_among(notices):
    return [notice for notice in notices if notice.kind == "entered"]


def ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)


def entering(stay="bed-4"):
    """Live events that put a stay in region 1."""
    return [Event(stay, "admission", 1, ago(120)), *(Event(stay, "map", 58, ago(minutes)) for minutes in (30, 20, 10))]
