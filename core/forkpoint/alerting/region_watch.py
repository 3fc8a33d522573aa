"""A region model's part in the monitor: where each stay is, and the notices that follow."""

from typing import NamedTuple

from forkpoint.alerting.alert import REVISED, Alert, Notice, Update, Whom, id_of
from forkpoint.alerting.batch import Round, one_stay
from forkpoint.alerting.decider import Decider, Description
from forkpoint.alerting.entry_rule import ENTERED, Move, Presence, adopted, made_audible, step, without_evidence
from forkpoint.alerting.stay import Stay, Track
from forkpoint.base.records import Flags
from forkpoint.features.events import Events
from forkpoint.features.feature_sets import NOT_IN_ICU
from forkpoint.regions.assignment import Assignment


class Watched(NamedTuple):
    notices: list[Notice]
    discharged: Flags
    assignment: Assignment


def watch_regions(decider: Decider, model: str, revision: int, due: Round, tracks: list[Track]) -> Watched:
    """The tracks are brought up to date only if every call succeeds."""
    described, arrivals = decider.describe(model), due.arrivals
    advanced = decider.extract(model, [track.features for track in tracks], arrivals)
    assignment = decider.assign(model, advanced.features)
    presences, moves = _steps(model, revision, described, due, tracks, assignment)

    asked = [row for _, row, move in moves if move.kind in (ENTERED, REVISED)]
    regions, unfamiliar = assignment.region[asked].tolist(), assignment.unfamiliar[asked].tolist()
    guidances = iter(decider.look_up(model, regions, unfamiliar, due.feed.simulated) if asked else ())
    notices: list[Notice] = []
    for position, row, move in moves:
        whom, time, alert = due.whom(position), int(arrivals.times[row]), move.alert
        if alert is None or move.kind not in (ENTERED, REVISED):
            notices.append(update_of(whom, time, model, described.bundle_hash, move))
            continue
        guidance, rule = next(guidances), described.rules[move.region - 1]
        advice = {"advice": guidance.advice, "revision": guidance.review_revision}
        told = tuple(it._replace(**advice) if it[:2] == alert[:2] else it for it in presences[position].told)  # type: ignore[arg-type]
        presences[position] = presences[position]._replace(told=told)
        if move.kind == ENTERED or guidance.advice != alert.advice:
            values = tuple((described.inputs[place], float(advanced.features[row, place])) for place in rule.inputs)
            earlier = id_of(whom, alert) if move.kind == REVISED else ""
            about = move.kind, whom, time, move.episode, model, described.bundle_hash
            notices.append(Alert(*about, rule.words, values, guidance, refers_to=earlier, silent=alert.silent))

    last = arrivals.time_offsets[1:] - 1
    latest = zip(assignment.obstacle[last].tolist(), assignment.unfamiliar[last].tolist(), strict=True)
    for track, state, presence, (obstacle, is_odd) in zip(tracks, advanced.states, presences, latest, strict=True):
        track.features, track.presence = state, presence
        track.obstacle, track.unfamiliar = described.obstacles[obstacle], is_odd
    return Watched(notices, advanced.discharged, assignment)


def withdrawals(decider: Decider, model: str, whom: Whom, history: Events, stay: Stay) -> list[Notice]:
    """For the alerts that an amended history no longer bears out."""
    track, clock = stay.champion, stay.clock
    if not (told := track.presence.told):
        return []
    features = decider.extract(model, [b""], one_stay(history, [*(alert.time for alert in told), clock])).features
    *then, now = decider.assign(model, features).region.tolist()
    then = [found if alert.time > stay.complete_from else alert.region for alert, found in zip(told, then, strict=True)]
    described = decider.describe(model)
    presence, moves = track.presence, list[Move]()
    if presence.model != model:
        presence, moves = adopted(presence, model, now, described.risks)
    track.presence, void = without_evidence(presence, then, now)
    return [update_of(whom, clock, model, described.bundle_hash, move) for move in moves + void]


def update_of(whom: Whom, time: int, model: str, bundle_hash: str, move: Move) -> Update:
    earlier, silent = (id_of(whom, move.alert), move.alert.silent) if move.alert else ("", False)
    about = move.kind, whom, time, move.episode, model, bundle_hash
    return Update(*about, move.region, move.reason, refers_to=earlier, silent=silent)


def _steps(
    model: str, revision: int, described: Description, due: Round, tracks: list[Track], assignment: Assignment
) -> tuple[list[Presence], list[tuple[int, int, Move]]]:
    """Each stay's new presence, and the moves with their stay and row."""
    regions, obstacles = assignment.region.tolist(), assignment.obstacle.tolist()
    offsets, times = due.arrivals.time_offsets.tolist(), due.arrivals.times.tolist()
    rules, risks, passed_over = due.serving.rules, described.risks, due.passed_over
    presences, moves = [], list[tuple[int, int, Move]]()
    for position, track in enumerate(tracks):
        now, is_first = track.presence, True
        for row in range(offsets[position], offsets[position + 1]):
            region, made = regions[row], list[Move]()
            if is_first:
                is_first = row in passed_over
                if now.model != model:
                    now, made = adopted(now, model, region, risks, described.obstacles[obstacles[row]])
                if now.told and now.told[-1].silent and not rules.silent:
                    now = made_audible(now)
                if (alert := now.open) and alert.advice and alert.revision < revision and region == now.region:
                    made.append(Move(REVISED, alert.episode, region, alert=alert))
            counts = row not in passed_over or described.obstacles[obstacles[row]] == NOT_IN_ICU
            if counts and (now.held or not region == now.region == now.seen):
                now, stepped = step(now, times[row], region, described.obstacles[obstacles[row]], risks, rules)
                made += stepped
            if made:
                moves += [(position, row, move) for move in made]
        presences.append(now)
    return presences, moves
