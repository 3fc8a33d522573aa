"""What is true in the simulated ICU and clinic: any policy's value, and the best policy on the recorded features."""

from forkpoint.truth.best_policy import best_policy
from forkpoint.truth.clinic import clinic_value, simulate_clinic
from forkpoint.truth.rollout import TrueValue, true_value

__all__ = ["TrueValue", "best_policy", "clinic_value", "simulate_clinic", "true_value"]
