"""What an acknowledgement, a snooze or an override does."""

import zlib

from forkpoint.alerting.alert import ADVICE, Update, Whom, id_of
from forkpoint.alerting.entry_rule import ENTERED
from forkpoint.alerting.messages import SNOOZED, Answer
from forkpoint.alerting.stay import Stay
from forkpoint.base.records import MINUTE


def answered(answer: Answer, whom: Whom, stay: Stay) -> list[Update]:
    """Its record, unless it repeats the last answer to that alert. An alert that has been forgotten has no episode."""
    episode, model, region = 0, "", 0
    mark = f"{answer.kind} {zlib.crc32(f'{answer.by}: {answer.reason}'.encode())}"
    for track, kind in ((stay.champion, ENTERED), (stay.regime, ADVICE)):
        for place, alert in enumerate(told := track.presence.told):
            if id_of(whom, alert, kind) != answer.alert_id:
                continue
            if alert.answer == mark and answer.kind != SNOOZED:
                return []
            episode, model, region = alert.episode, alert.model, alert.region
            marked = (*told[:place], alert._replace(answer=mark), *told[place + 1 :])
            track.presence = track.presence._replace(told=marked)
            if answer.kind == SNOOZED:
                until = answer.clock + round(answer.minutes * MINUTE)
                track.presence = track.presence._replace(snoozed_until=until, snoozed_risk=alert.risk)
    about = answer.kind, whom, answer.clock, episode, model, ""
    return [Update(*about, region, answer.reason, answer.by, answer.minutes, refers_to=answer.alert_id)]
