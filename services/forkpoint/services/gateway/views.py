"""What the JSON API returns. Times are in UTC."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from forkpoint.base.interval import Interval


class Choice(BaseModel):
    action: str
    share: float
    decisions: int
    patients: int


class Guidance(BaseModel):
    """As it stands now, which a veto or a promotion can make differ from the alert's."""

    region: int
    rule: str
    death_rate: float
    patients: int
    simulated_patients: bool
    choices: list[Choice]
    advice: str
    advantage: Interval | None
    why_no_advice: str
    review: str


class OpenAlert(BaseModel):
    id: str
    time: datetime
    answer: str = Field(description="The kind of its last answer, if it has had one.")


class Patient(BaseModel):
    stay_id: str
    patient_id: str
    location: str
    admitted: datetime
    state: Literal["in a region", "in no region", "not assessable"]
    why: str = Field(description="Why the patient cannot be assessed.")
    model: str
    evaluated: datetime
    map: float | None
    map_time: datetime | None
    guidance: Guidance | None
    alert: OpenAlert | None


class Health(BaseModel):
    workers: int
    backlog: int = Field(description="Entries that are waiting.")
    backlog_seconds: float
    dead_letters: int
    not_admitted: int = Field(description="Patients who have MAPs and no admission, and so get no alerts.")
    last_event: datetime | None = Field(description="Of a patient in the ICU.")
    sources: dict[str, datetime] = Field(description="When each sender was last heard from.")


class Ward(BaseModel):
    now: datetime
    feed: str
    simulated: bool
    models: list[str] = Field(description="The champion, or several while a promotion spreads.")
    silent: bool
    health: Health
    patients: list[Patient]


class Point(BaseModel):
    time: datetime
    value: float | None


class Span(BaseModel):
    start: datetime
    end: datetime
    region: int


class Course(BaseModel):
    """A stay's last three days."""

    patient: Patient
    readings: list[str] = Field(description="What the rules test, as it is now.")
    map: list[Point]
    fluids: list[Point] = Field(description="In mL.")
    vasopressors: dict[str, list[Point]] = Field(description="Each drug's changes of rate. Null is an unknown rate.")
    regions: list[Span] = Field(description="By the present version, and from what is known now.")
    alerts: list[dict[str, Any]]


class Alerts(BaseModel):
    alerts: list[dict[str, Any]] = Field(description="Each is a forkpoint.v1.Alert, with its cursor.")
    cursor: str = Field(description="Pass it as `after` to go on.")


class Reply(BaseModel):
    kind: Literal["acknowledged", "snoozed", "overridden"]
    by: str
    reason: str = ""
    minutes: float = 0
