"""The stays of MIMIC-III and MIMIC-IV."""

from typing import ClassVar

import pandas as pd

from forkpoint.base.errors import ForkpointError
from forkpoint.cohort.sources.download import SmallTable
from forkpoint.cohort.sources.reader import Reader, hours_between, readmissions, years_between


class Mimic(Reader):
    stay_column: ClassVar[str]
    ethnicity_column: ClassVar[str]

    def stays(self) -> pd.DataFrame:
        required = ["subject_id", "hadm_id", self.stay_column, "intime", "outtime"]
        table = self.small_table("icustays", required, ["first_careunit", "dbsource"])
        stays = pd.DataFrame(
            {
                "stay_id": table.labels(self.stay_column),
                **{name: table.labels(name) for name in ("subject_id", "hadm_id", "dbsource")},
                "admitted": table.times("intime"),
                "discharged": table.times("outtime"),
                "surgical_icu": self.flag(table.labels("first_careunit"), "surgical_icu"),
            }
        ).drop_duplicates()
        for key, other in (("hadm_id", self._admissions()), ("subject_id", self._patients())):
            if len(unlinked := stays["stay_id"][~stays[key].isin(other[key])]):
                raise ForkpointError(
                    f"{len(unlinked)} ICU stays, the first being {unlinked.iloc[0]}, have no row in the admissions or "
                    f"patients table, so their outcome or age is unknown; is the download in {self.folder} complete?"
                )
            stays = stays.merge(other.drop_duplicates(), on=key)
        carevue = self.flag(stays["dbsource"], "no_boluses") == 1
        self.notes["stays: kept, but charted in CareVue, which does not mark boluses"] = int(carevue.sum())
        discharged = stays["discharged"].fillna(stays["left_hospital"])
        return stays.assign(
            discharged=discharged,
            last_seen=stays["died_at"].fillna(pd.concat([discharged, stays["left_hospital"]], axis=1).max(axis=1)),
            age=years_between(stays["born"], stays["admitted"]).clip(upper=91),
            hours_before_icu=hours_between(stays["entered_hospital"], stays["admitted"]),
            readmission=readmissions(stays["hadm_id"], stays["admitted"]),
            boluses_recorded=~carevue,
        )

    def _admissions(self) -> pd.DataFrame:
        """Death in hospital is the outcome. The patients table also has deaths of years later."""
        required = ["hadm_id", "dischtime", "deathtime", "hospital_expire_flag"]
        table = self.small_table("admissions", required, ["admittime", "admission_type", self.ethnicity_column])
        left = table.times("dischtime")
        return pd.DataFrame(
            {
                "hadm_id": table.labels("hadm_id"),
                "entered_hospital": table.times("admittime"),
                "left_hospital": left,
                "died_at": table.times("deathtime").fillna(left.where(table.numbers("hospital_expire_flag") == 1)),
                "ethnicity": table.labels(self.ethnicity_column),
                **{name: self.flag(table.labels("admission_type"), name) for name in ("emergency", "urgent")},
            }
        )

    def _patients(self) -> pd.DataFrame:
        table, born = self._births()
        return pd.DataFrame({"subject_id": table.labels("subject_id"), "sex": table.labels("gender"), "born": born})

    def _births(self) -> tuple[SmallTable, "pd.Series[pd.Timestamp]"]:
        raise NotImplementedError


class Mimic3(Mimic):
    maps = ("antibiotics", "mimic", "mimic3")
    stay_column, ethnicity_column = "icustay_id", "ethnicity"

    def _births(self) -> tuple[SmallTable, "pd.Series[pd.Timestamp]"]:
        """Patients over 89 were born some 300 years before their stay."""
        table = self.small_table("patients", ["subject_id", "gender", "dob"])
        return table, table.times("dob")


class Mimic4(Mimic):
    maps = ("antibiotics", "mimic", "mimic4")
    stay_column, ethnicity_column = "stay_id", "race"

    def _births(self) -> tuple[SmallTable, "pd.Series[pd.Timestamp]"]:
        table = self.small_table("patients", ["subject_id", "gender", "anchor_age", "anchor_year"])
        year = (table.numbers("anchor_year") - table.numbers("anchor_age")).to_numpy()
        return table, pd.Series((year - 1970).astype("datetime64[Y]").astype("datetime64[us]"))
