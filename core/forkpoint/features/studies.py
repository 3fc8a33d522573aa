"""The settings of the two studies: who is in, the grid, and what counts as a bolus or a vasopressor."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Record
from forkpoint.base.toml_files import validated

StudyName: TypeAlias = Literal["hypotension", "sepsis"]
Preset: TypeAlias = Literal["paper"]
Hours: TypeAlias = Annotated[float, Field(ge=0, le=24 * 366)]
MOST_STEPS = 5000


class _Shared(Record):
    least_age: float = Field(default=18, ge=0, le=90)
    """A stay with no age is kept."""
    first_stay_only: bool
    step_hours: float = Field(ge=1 / 12, le=24 * 7)
    """Between rows, and the window in which an action is looked for."""
    last_hour: Hours
    """The time of the last row."""
    outcome_hours: float = Field(gt=0, le=24 * 3660)
    """A later death counts as survival."""
    fluids: tuple[str, ...] = Field(default=("fluid_bolus", "blood_product"), min_length=1)
    """The amounts that count as a bolus."""
    vasopressors: dict[str, Annotated[float, Field(ge=0)]] = {}  # noqa: RUF012
    """Norepinephrine equivalents that replace the concepts' own. 0 leaves a drug out."""

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.last_hour / self.step_hours > MOST_STEPS:
            raise ValueError(f"last_hour and step_hours make more than {MOST_STEPS:,} rows for a stay")
        return self

    @property
    def definitions(self) -> dict[str, object]:
        """The settings that change what a feature's value means."""
        return self.model_dump(include={"name", "fluids", "vasopressors", "low_map", "low_readings", "last_hour"})


class Hypotension(_Shared):
    name: Literal["hypotension"] = "hypotension"
    first_stay_only: bool = True
    step_hours: float = Field(default=1, ge=1 / 12, le=24 * 7)
    last_hour: Hours = 72
    outcome_hours: float = Field(default=30 * 24, gt=0, le=24 * 3660)
    low_map: float = Field(default=65, ge=30, le=150)
    low_readings: int = Field(default=3, ge=1, le=100)
    """How many MAPs under `low_map` must have been seen."""
    low_readings_at_any_time: bool = False
    """Later ones count too."""
    least_stay_hours: Hours = 0
    stale_hours: float = Field(default=2, gt=0, le=24 * 366)
    """A MAP this old makes no decision."""
    least_bolus_ml: float = Field(default=200, gt=0)
    """In all, within one step."""
    require_recorded_boluses: bool = True
    """Leave out stays whose system or hospital does not record boluses."""
    ethnicity_is_feature: bool = False

    @property
    def looks_ahead(self) -> bool:
        """Whether it chooses rows by what happens later, which the bedside cannot do."""
        return self.low_readings_at_any_time or self.least_stay_hours > self.step_hours


class Sepsis(_Shared):
    name: Literal["sepsis"] = "sepsis"
    first_stay_only: bool = False
    step_hours: float = Field(default=4, ge=1 / 12, le=24 * 7)
    last_hour: Hours = 36
    outcome_hours: float = Field(default=40, gt=0, le=24 * 3660)
    require_culture: bool = True
    """Without it, an antibiotic alone shows suspicion."""
    culture_after_antibiotic_hours: Hours = 24
    antibiotic_after_culture_hours: Hours = 72
    least_sofa: int = Field(default=2, ge=1, le=24)
    sofa_hours_before: Hours = 48
    sofa_hours_after: Hours = 24
    """Both count from the suspicion."""
    start_hours_early: Hours = 0
    """Time zero is this long before sepsis was known, but not before admission."""
    paper_covariates_only: bool = False

    @property
    def looks_ahead(self) -> bool:
        return self.start_hours_early > 0


Study: TypeAlias = Annotated[Hypotension | Sepsis, Field(discriminator="name")]
KINDS: dict[str, type[Hypotension] | type[Sepsis]] = {"hypotension": Hypotension, "sepsis": Sepsis}
PAPER: dict[str, dict[str, Any]] = {
    "hypotension": {
        "low_readings_at_any_time": True,
        "least_stay_hours": 12,
        "stale_hours": 24 * 366,
        "ethnicity_is_feature": True,
        "fluids": ("fluid_bolus", "blood_product", "operating_room_blood"),
        "vasopressors": {"phenylephrine": 0.45, "vasopressin": 5, "angiotensin_ii": 0},
    },
    "sepsis": {"start_hours_early": 24, "paper_covariates_only": True},
}


def study_of(
    name: str, preset: Preset | None = None, settings: Mapping[str, object] | None = None, place: object = "the study"
) -> Study:
    """The defaults, overridden by a preset, and then by `settings`."""
    if name not in KINDS:
        raise ForkpointError(f"there is no study {name!r}; use {' or '.join(KINDS)}")
    published, settings = PAPER[name] if preset else {}, dict(settings or {})
    if isinstance(own := settings.get("vasopressors"), dict):
        settings["vasopressors"] = published.get("vasopressors", {}) | own
    study: Study = validated(KINDS[name], published | settings, place)
    return study
