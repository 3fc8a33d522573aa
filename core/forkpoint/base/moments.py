"""Between datetimes and the whole microseconds since 1970 in which times are kept."""

from datetime import UTC, datetime, timedelta

from forkpoint.base.errors import ForkpointError

EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def microseconds(moment: datetime) -> int:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise ForkpointError("a time must be a datetime with a time zone, as in datetime.now(UTC)")
    return (moment - EPOCH) // MICROSECOND


def as_datetime(time: int) -> datetime:
    return EPOCH + int(time) * MICROSECOND
