"""Units as people and systems spell them."""

import re
import unicodedata
from functools import lru_cache

from pydantic import Field

from forkpoint.base.records import Record

RESPELLINGS = (
    (r"\{[^}]*\}|[\[\]°˚º^*]|\bdeg(rees?)?\.?", ""),
    (r"\bper\b", "/"),
    (r"\s+", ""),
    (r"\u03bcg|mcg|micrograms?", "ug"),
    (r"\u03bc|mc(?=l|mol)", "u"),
    (r"(hours?|hrs?)$", "h"),
    (r"(minutes?|mins)$", "min"),
    (r"^(units?|iu|ie)(?=/)", "u"),
    (r"^[x\u00d7]?10e?(?=\d/)", "10"),
)


class Conversion(Record):
    written: tuple[str, ...]
    shift: float = 0.0
    times: float = Field(default=1.0, gt=0)
    over: float = Field(default=1.0, gt=0)
    by_weight: bool = False
    dose_unknown: bool = False
    """A pump's speed shows that an infusion runs, but not how much drug it gives."""

    @property
    def changes_value(self) -> bool:
        return self.by_weight or (self.shift, self.times, self.over) != (0, 1, 1)


@lru_cache(maxsize=4096)
def unit_key(written: str) -> str:
    """The same for every spelling of one unit: `mm[Hg]` and `mm Hg`, or `µg/kg/hr` and `mcg/kg/h`."""
    key = unicodedata.normalize("NFKC", re.sub("[˚º]", "", written)).lower()
    for spelling, plain in RESPELLINGS:
        key = re.sub(spelling, plain, key)
    return key
