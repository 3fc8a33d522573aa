"""What was given in the step after each time. It is hindsight, so late charting counts."""

from forkpoint.base.records import HOUR, Ints
from forkpoint.features.engine import Engine
from forkpoint.features.events import Events
from forkpoint.features.studies import Hypotension


def actions_taken(engine: Engine, events: Events, event_offsets: Ints, times: Ints, time_offsets: Ints) -> Ints:
    """Positions in `ACTIONS`."""
    spec, ends = engine.spec, times + round(engine.spec.study.step_hours * HOUR)
    history = engine.history(events, event_offsets, ends, time_offsets, hindsight=True)
    action: Ints = 2 * (history.pressor_last_ran > times)
    if isinstance(spec.study, Hypotension):
        action += history.total(spec.fluids, times, ends) >= spec.study.least_bolus_ml
    return action
