"""The stays of the eICU Collaborative Research Database."""

import numpy as np
import pandas as pd

from forkpoint.base.cells import as_labels
from forkpoint.base.table_file import TableFile
from forkpoint.cohort.sources.assembly import Assembly
from forkpoint.cohort.sources.download import require_table
from forkpoint.cohort.sources.reader import Reader

FIRST_ADMISSION = pd.Timestamp("2100-01-01").as_unit("us")
"""eICU has no dates. Each of a patient's hospital stays is put a year after the one before."""
STAY = "patientunitstayid"
OVER_89 = "90"
REQUIRED = [STAY, "patienthealthsystemstayid", "uniquepid", "hospitalid", "age", "gender"]
REQUIRED += ["hospitaladmitoffset", "hospitaldischargeoffset", "hospitaldischargestatus", "unitdischargeoffset"]
OPTIONAL = ["ethnicity", "unittype", "unitadmitsource", "unitvisitnumber", "unitdischargestatus", "admissionweight"]
OPTIONAL += ["hospitaldischargeyear"]


class Eicu(Reader):
    maps = ("antibiotics", "eicu")

    def stays(self) -> pd.DataFrame:
        table = self.small_table("patient", REQUIRED, OPTIONAL)
        table.cells["age"] = table.labels("age").str.replace(r"^>\s*89$", OVER_89, regex=True)
        subject, age, before = table.labels("uniquepid"), table.numbers("age"), -table.numbers("hospitaladmitoffset")
        visits = pd.DataFrame({"id": table.numbers("patienthealthsystemstayid"), "age": age})
        visits = visits.assign(year=table.numbers("hospitaldischargeyear")).fillna(0)
        visits["age"] = visits.groupby("id")["age"].transform("min")
        turn = visits.groupby(["year", "age", "id"]).ngroup().groupby(subject).rank(method="dense") - 1
        admitted = FIRST_ADMISSION + _minutes(turn * 365 * 24 * 60 + before.fillna(0))

        discharged = admitted + _minutes(table.numbers("unitdischargeoffset").clip(lower=0))
        left_hospital = (admitted + _minutes(table.numbers("hospitaldischargeoffset"))).fillna(discharged)
        left_hospital = left_hospital.clip(lower=discharged)
        died, died_here = (self.flag(table.labels(f"{place}dischargestatus"), "died") for place in ("hospital", "unit"))
        died = died.fillna(died_here.where(died_here == 1))
        known = died.notna() & ~((died == 0) & (died_here == 1))
        self.notes["stays: kept, but the outcome is missing or contradictory"] = int((~known).sum())
        last_seen = left_hospital.mask(died_here == 1, discharged)
        return pd.DataFrame(
            {
                "stay_id": table.labels(STAY),
                "subject_id": subject,
                "admitted": admitted,
                "discharged": discharged,
                "died_at": last_seen.where(died == 1),
                "last_seen": last_seen,
                "age": age,
                "sex": table.labels("gender").map({"Female": "F", "Male": "M"}),
                "ethnicity": table.labels("ethnicity"),
                "surgical_icu": self.flag(table.labels("unittype"), "surgical_icu"),
                "emergency": self.flag(table.labels("unitadmitsource"), "emergency"),
                "readmission": (table.numbers("unitvisitnumber") - 1).clip(0, 1),
                "hours_before_icu": before.clip(lower=0) / 60,
                "weight": table.numbers("admissionweight"),
                "hospital": table.labels("hospitalid"),
                "outcome_recorded": known,
            }
        ).drop_duplicates()

    def judge_records(self, stays: pd.DataFrame, assembly: Assembly) -> pd.DataFrame:
        """Hospitals differ in which systems feed eICU. Where none of its stays has a treatment, it goes unrecorded."""
        infused = as_labels(TableFile(require_table(self.folder, "infusionDrug"), [STAY]).whole([STAY])[0][STAY])
        with_boluses = stays.index.isin(assembly.stays_with(["fluid_bolus", "blood_product"]))
        for kind, has_any in (("infusions", stays["stay_id"].isin(infused)), ("boluses", with_boluses)):
            recorded = stays["hospital"].isin(stays["hospital"][has_any])
            self.notes[f"stays: kept, but their hospital records no {kind}"] = int((~recorded).sum())
            stays = stays.assign(**{f"{kind}_recorded": recorded})
        return stays


def _minutes(count: "pd.Series[float]") -> "pd.Series[pd.Timedelta]":
    return pd.Series((count.to_numpy(np.float64) * 60).round().astype("timedelta64[s]").astype("timedelta64[us]"))
