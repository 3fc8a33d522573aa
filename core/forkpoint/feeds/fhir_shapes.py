"""The parts of FHIR R4's resources that Forkpoint reads. Everything else in them is passed over."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from forkpoint.feeds.reports import RefusalError, checked_time

ERROR = "entered-in-error"


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, allow_inf_nan=False)


class Coding(Shape):
    system: str = ""
    code: str = ""
    display: str = ""


class Concept(Shape):
    coding: tuple[Coding, ...] = Field(default=(), max_length=50)
    text: str = ""


class Quantity(Shape):
    value: Annotated[float, Field(strict=True)] | None = None
    comparator: str = ""
    unit: str = ""
    system: str = ""
    code: str = ""

    @property
    def written(self) -> str:
        """Its UCUM code if it has one, and else its unit in words."""
        return self.code if self.code and self.system in ("http://unitsofmeasure.org", "") else self.unit or self.code


class Ratio(Shape):
    numerator: Quantity = Quantity()
    denominator: Quantity = Quantity()


class Identifier(Shape):
    system: str = ""
    value: str = ""


class Reference(Shape):
    reference: str = ""
    display: str = ""
    identifier: Identifier = Identifier()


class Period(Shape):
    start: str = ""
    end: str = ""


class Meta(Shape):
    security: tuple[Coding, ...] = ()


class Resource(Shape):
    id: str = ""
    meta: Meta = Meta()
    status: str = ""
    subject: Reference = Reference()
    modifier_extension: tuple[Any, ...] = ()


class Component(Shape):
    code: Concept
    value_quantity: Quantity | None = None
    value_integer: Annotated[int, Field(strict=True, ge=-(2**31), le=2**31)] | None = None
    value_boolean: Annotated[bool, Field(strict=True)] | None = None
    data_absent_reason: Concept | None = None


class Observation(Resource, Component):
    effective_date_time: str = ""
    effective_instant: str = ""
    effective_period: Period = Period()
    issued: str = ""
    focus: tuple[Any, ...] = ()
    component: tuple[Component, ...] = Field(default=(), max_length=200)


class Dosage(Shape):
    dose: Quantity = Quantity()
    rate_quantity: Quantity = Quantity()
    rate_ratio: Ratio = Ratio()


class Ingredient(Shape):
    item_codeable_concept: Concept = Concept()


class Medication(Shape):
    code: Concept = Concept()
    ingredient: tuple[Ingredient, ...] = ()


class MedicationAdministration(Resource):
    contained: tuple[dict[str, Any], ...] = ()
    medication_codeable_concept: Concept | None = None
    medication_reference: Reference = Reference()
    category: Concept = Concept()
    effective_date_time: str = ""
    effective_period: Period = Period()
    dosage: Dosage = Dosage()


class Stop(Shape):
    location: Reference = Reference()
    status: str = ""
    period: Period = Period()


class Encounter(Resource):
    kind: Coding = Field(default=Coding(), alias="class")
    period: Period = Period()
    location: tuple[Stop, ...] = ()


class Link(Shape):
    other: Reference
    type: str


class Patient(Resource):
    identifier: tuple[Identifier, ...] = ()
    gender: str = ""
    birth_date: str = ""
    link: tuple[Link, ...] = ()


class Entry(Shape):
    full_url: str = ""
    resource: dict[str, Any] | None = None


class Bundle(Shape):
    type: str = ""
    entry: tuple[Entry, ...] = ()


def moment(text: str) -> int:
    if len(text) <= len("2000-01-01"):
        raise RefusalError("time", "its time has a date but no time of day" if text else "it has no time")
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        raise RefusalError("time", "its time is not a FHIR dateTime") from None
    if when.tzinfo is None:
        raise RefusalError("time", "its time has no offset")
    return checked_time(when)
