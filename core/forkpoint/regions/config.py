"""The settings of a decision-regions run."""

from pydantic import Field

from forkpoint.base.records import Record


class RegionsConfig(Record):
    features: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The columns that the model may learn from. By default, every numeric one."""
    top_features: int = Field(default=20, ge=1, le=200)
    """How many of them, ranked by how well they predict the action, go into the kernel and the rules."""
    max_regions: int = Field(default=25, ge=1, le=1000)
    similarity: float = Field(default=0.95, gt=0, lt=1)
    """The kernel value from which two rows are neighbours. It is lowered where that leaves too few."""
    least_patients: int = Field(default=20, ge=1)
    """How many neighbouring patients must have had an action for it to be an option. It is lowered in small cohorts."""
    least_share: float = Field(default=0.1, gt=0, le=0.5)
    """The share of neighbours that the second option needs for clinicians to count as differing."""
    discount: float = Field(default=0.98, gt=0, lt=1)
    """For value iteration. Advice itself rests on undiscounted survival."""
    false_advice_rate: float = Field(default=0.025, gt=0, le=0.1)
    """The accepted chance of advising anything at all when no action helps."""
    held_out_share: float = Field(default=0.25, gt=0, le=0.5)
    bootstrap_draws: int = Field(default=1000, ge=1000, le=100_000)
