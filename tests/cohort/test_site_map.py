import pytest

from forkpoint.base.errors import ForkpointError
from forkpoint.features import decision_table, read_table, write_table
from support.models import plain_model
from support.sources import by_hour, chart, given, read, story, write_mimic4, write_plain

STAYS = "stay_id,admitted,discharged,weight_kg\n1,2024-03-21 08:00,2024-03-21 20:00,50\n"
ROWS = [("ABPm", 58, "mm"), ("NBPm", 57, "mm"), ("ABPm", 56, "mm"), ("PCT", 3.5, "ug/L"), ("Aramine", 3, "mg/h")]
EVENTS = "stay_id,time,concept,value,unit\n" + "".join(
    f"1,2024-03-21 08:{minute}0,{code},{value},{unit}\n" for minute, (code, value, unit) in enumerate(ROWS)
)
SITE = """
rules = [
    { concept = "map", codes = ["ABPm"] },
    { concept = "map", matching = "^nbp", secondary = true },
    { concept = "procalcitonin", codes = ["PCT"] },
]

[concepts]
procalcitonin = { label = "procalcitonin", unit = "ng/mL", range = [0, 1000] }

[concepts.metaraminol]
label = "metaraminol"
also = ["Aramine"]
kind = "infusion"
unit = "mcg/kg/min"
range = [0, 20]
norepinephrine_equivalent = 0.125

[conversions]
mmHg = [{ written = ["mm"] }]
"ng/mL" = [{ written = ["µg/L"] }]
"""


def mapped(tmp_path, text, kind="csv", source=None):
    (tmp_path / "site.toml").write_text(text)
    return read(kind, source or write_plain(tmp_path / "in", STAYS, EVENTS), site_map=tmp_path / "site.toml")


def test_a_site_adds_codes_units_and_concepts(tmp_path):
    hour = by_hour(mapped(tmp_path, SITE)).loc[1]
    assert hour[["map", "procalcitonin", "vasopressor_rate", "action"]].tolist() == [56, 3.5, 0.125, "vasopressors"]


def test_its_concepts_survive_a_csv_table_and_keep_a_model_from_the_live_feed(tmp_path):
    write_table(table := decision_table(mapped(tmp_path, SITE)), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv").spec == table.spec
    assert (plain_model().can_alert, plain_model().model_copy(update={"spec": table.spec}).can_alert) == (True, False)


def test_a_new_range_leaves_the_rest_of_a_concept_as_it_was(tmp_path):
    changed = mapped(tmp_path, SITE + "[concepts.dopamine]\nrange = [0, 50]").about.concepts["dopamine"]
    assert (changed.range, changed.norepinephrine_equivalent) == ((0, 50), 0.01)


def test_a_sites_concept_cannot_replace_a_column(tmp_path):
    cohort = mapped(tmp_path, SITE + "[concepts.fluid]\nlabel = 'x'\nkind = 'amount'\nunit = 'mL'\nrange = [0, 9]")
    with pytest.raises(ForkpointError, match="would replace the column fluid_last_hour"):
        decision_table(cohort)


def test_its_rules_come_before_a_databases_own(tmp_path):
    site = """
    longest_bolus_minutes = 120
    rules = [{ concept = "map", codes = [999] }, { concept = "ignore", codes = [220181] }]
    """
    source = write_mimic4(
        tmp_path / "in", [chart(999, 5, 61), chart(220181, 6, 62)], inputs=[given(225168, 0, 90, 300)]
    )
    cohort = mapped(tmp_path, site, "mimic4", source)
    assert (story(cohort, "map"), story(cohort, "blood_product")) == ([(5, 61)], [(0, 300)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no row of a known concept"),
        ("rule = []", "rule: unknown key"),
        ("rules = [{concept='mpa', codes=['x']}]", "names the concept 'mpa'"),
        ("rules = [{concept='map'}]", "needs codes or matching"),
        ("rules = [{concept='map', matching='('}]", "not a regular expression"),
        ("rules = [{concept='map', codes=['x'], unit='psi'}]", "cannot be converted"),
        ("rules = [{concept='map', codes=['x'], table='vitals'}]", "there is no table 'vitals'"),
        ("concepts.map = {label='MAP', unit='kPa', range=[1, 30]}", "map must stay a reading in 'mmHg'"),
        ("conversions.mmhg = [{written=['mm']}]", "no stored unit or concept 'mmhg'"),
        ("drop = [{column='stauts', matching='x', reason='x'}]", "tests a column stauts"),
        ("rules = [", "is not UTF-8 TOML"),
    ],
)
def test_a_faulty_map_is_named(tmp_path, text, message):
    with pytest.raises(ForkpointError, match=message):
        mapped(tmp_path, text)
