"""Cohorts: stays and their events in clinical units, read from records or simulated."""

from typing import TYPE_CHECKING

from forkpoint.base.exports import lazy_exports

if TYPE_CHECKING:
    from forkpoint.cohort.cohort import Cohort
    from forkpoint.cohort.mimic4 import read_mimic4
    from forkpoint.cohort.simulator import simulate_icu
else:
    __getattr__ = lazy_exports(__name__, {"Cohort": "cohort", "read_mimic4": "mimic4", "simulate_icu": "simulator"})

__all__ = ["Cohort", "read_mimic4", "simulate_icu"]
