"""The settings of a decision-regions run."""

from typing import Annotated, Literal

from pydantic import Field

from forkpoint.base.records import Record


class RegionsConfig(Record):
    preset: Literal["paper"] | None = None
    """The method as published, which can do harm."""
    features: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The columns that the model may learn from. By default, every numeric one."""
    top_features: int = Field(default=20, ge=1, le=200)
    """How many of them, ranked by how well they predict the action, go into the kernel and the rules."""
    clinician_features: tuple[str, ...] | None = None
    """These go in whatever their rank. By default MAP and lactate, and in the paper's method also the CO2 flags."""
    max_regions: int = Field(default=25, ge=1, le=1000)
    evidence: Literal["region", "policy"] = "region"
    """Whether each recommendation must hold by itself, or one test decides for them all."""
    similarity: float = Field(default=0.95, gt=0, lt=1)
    """The kernel value from which two rows are neighbours. It is lowered where that leaves too few."""
    least_patients: int = Field(default=20, ge=1)
    """How many neighbouring patients must have had an action for it to be an option. It is lowered in small cohorts."""
    least_share: float = Field(default=0.1, gt=0, le=0.5)
    """The share of neighbours that the second option needs for clinicians to count as differing."""
    false_advice_rate: float = Field(default=0.04, gt=0, le=0.1)
    """The accepted chance of advising anything at all when no action changes anything."""
    course_steps: int = Field(default=8, ge=0, le=1000)
    """How many rows later a patient's course is judged. With 0, only outcomes are evidence."""
    discount: float = Field(default=0.98, gt=0, lt=1)
    """For value iteration. The default's advice rests on undiscounted survival."""
    reward: Literal["outcome", "mortality", "map"] = "outcome"
    """Whose plan is the advice, in the paper's method."""
    similarity_grid: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        default=(0.5, 0.8, 0.9, 0.95), min_length=1, max_length=20
    )
    least_patients_grid: tuple[Annotated[int, Field(ge=1)], ...] = Field(
        default=(5, 10, 20, 40), min_length=1, max_length=20
    )
    """The paper's method searches these two in place of `similarity` and `least_patients`."""
    subgroups: tuple[str, ...] | None = None
    """The columns by which the evaluation compares patients. By default sex, age and text columns."""
    held_out_share: float = Field(default=0.25, gt=0, le=0.5)
    bootstrap_draws: int = Field(default=1000, ge=1000, le=100_000)
