"""What the ledger says of a bundle's advice. Serving applies it, and `predict` does not."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

UNREVIEWED, APPROVED, VETOED = "unreviewed", "approved", "vetoed"
WHOLE = 0
"""In place of a region's number, for a regime, which is reviewed as a whole."""


class Standing(NamedTuple):
    revision: int = 0
    """It rises with each review and each promotion of the bundle."""
    verdicts: Mapping[int, str] = MappingProxyType({})
    for_patients: bool = False
    """A recorded override lets its advice reach real patients, whatever it was trained on."""
    silenced: str = ""
    """Why it may give no advice at all."""

    def review(self, region: int) -> str:
        return self.verdicts.get(region, UNREVIEWED)

    def objection(self, region: int) -> str:
        return "withheld: a clinician has vetoed it" if self.review(region) == VETOED else self.silenced
