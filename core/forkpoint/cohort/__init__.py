"""Cohorts: stays and their events in clinical units, read from records or simulated."""

from typing import TYPE_CHECKING

from forkpoint.base.exports import lazy_exports

if TYPE_CHECKING:
    from forkpoint.cohort.cohort import Cohort
    from forkpoint.cohort.simulator.runs import simulate_icu
    from forkpoint.cohort.sources.ingestion import ingest
else:
    __getattr__ = lazy_exports(
        __name__, {"Cohort": "cohort", "ingest": "sources.ingestion", "simulate_icu": "simulator.runs"}
    )

__all__ = ["Cohort", "ingest", "simulate_icu"]
