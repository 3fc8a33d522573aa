"""What is true in the simulated ICU: any policy's value, and the best policy on the recorded features."""

from forkpoint.truth.best_policy import best_policy
from forkpoint.truth.rollout import TrueValue, true_value

__all__ = ["TrueValue", "best_policy", "true_value"]
