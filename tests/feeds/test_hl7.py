from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkpoint.alerting.amendments import CORRECTED, RETRACTED
from forkpoint.base.errors import ForkpointError
from forkpoint.feeds.codes import Codes
from forkpoint.feeds.config import FeedConfig
from forkpoint.feeds.hl7 import Hl7Message
from forkpoint.feeds.hl7_syntax import segments_of
from forkpoint.feeds.patients import Patient, messages_of
from forkpoint.feeds.reports import RefusalError
from support.messages import NOON, adt, checked, events_of, hl7, obx, oru, rxa, stamp, standing_in, why_not

A_MAP = [("p1", "map", 58, 0, 0)]
CODES = Codes()


def later(minutes):
    return NOON + timedelta(minutes=minutes)


@pytest.mark.parametrize(
    ("code", "is_cuff"),
    [
        ("150035^^MDC", 0),
        ("150039^^MDC", 0),
        ("150023^^MDC", 1),
        ("8478-0", 0),
        ("76536-2^^LN", 1),
        ("x^^L^8478-0^^LN", 0),
    ],
)
def test_monitors_codes_for_map(code, is_cuff):
    message = oru(obx(code=code, unit="266016^MDC_DIM_MMHG^MDC", status="R"))
    assert events_of(message) == [("p1", "map", 58, 0, is_cuff)]


@pytest.mark.parametrize(
    ("segment", "why"),
    [
        (obx(code="150047^^MDC"), "unmapped: 150047 of MDC"),
        (obx("", status="X"), "ignored: its status is X"),
        (obx(status="Q"), "refused: its status 'Q'"),
        (obx(unit="cm"), "refused: MAP in 'cm'"),
        (obx("<^30", kind="SN"), "only a bound"),
        (obx("58,5"), "not a number"),
        (obx(900), "outside"),
        (obx(when="2026-03-01T12:00:00"), "is not YYYYMMDDHHMM"),
        (obx(when="20260301"), "no time of day"),
        (obx(when="202602301200"), "not one of the calendar"),
    ],
)
def test_what_is_left_out_has_its_reason(segment, why):
    assert why in why_not(oru(segment))


@pytest.mark.parametrize("end", [b"\r", b"\n", b"\r\n"])
def test_any_line_end_frame_or_byte_order_mark(end):
    message = oru(obx()).replace(b"\r", end)
    assert events_of(message) == events_of(b"\xef\xbb\xbf" + message) == events_of(b"\x0b%b\x1c\r" % message) == A_MAP


def test_a_time_is_the_observations_or_else_the_orders_in_the_nearest_zone_given():
    def minute(when, sent=NOON, **config):
        return events_of(oru("OBR|1||||||202603011230", obx(when=when), sent=sent), **config)[0][3]

    assert (minute(""), minute("20260301200000.0000+0800"), minute("202603011200-0030")) == (30, 0, 30)
    assert minute("202603011200", sent="202603011200+0100") == -60
    own = [{"application": "MONITOR", "timezone": "America/New_York"}]
    assert minute("202603011200", sent="202603011200", timezone="Europe/Paris", senders=own) == 300
    twice = oru(obx(when="202611010130"), sent="202611010130")
    assert "when the clocks change" in why_not(twice, senders=own)


def test_corrections_and_retractions():
    assert [events_of(oru(obx(status=it)))[0][4] for it in "CDW"] == [CORRECTED, RETRACTED, RETRACTED]


def test_the_patient_is_chosen_by_authority_and_never_guessed():
    message = oru(obx(), patient="77^^^CITY^MR~p1^^^COUNTY^MR")
    assert events_of(message, patient_authority="COUNTY") == A_MAP
    assert "set patient_authority" in checked(message).left_out[0].why


def test_each_observation_belongs_to_the_patient_before_it():
    found = checked(oru(obx(), "PID|||", obx(70), "PID|||p2", obx(80)))
    assert [(it.stay_id, it.events[0][2]) for it in found.messages] == [("p1", 58), ("p2", 80)]


def test_doses_in_any_unit_are_the_same():
    def rate(*segments):
        return events_of(oru(obx(80, code="29463-7", unit="kg")), hl7("RAS^O17", *segments))[1][1:3]

    assert rate(rxa(8, "ug/min")) == rate(rxa(0.1, "ug/kg/min")) == rate(rxa(480, "ug", per="H1"))
    assert rate(rxa(0.48, "mg", end=later(60))) == ("norepinephrine", 0.1)
    assert rate(rxa(2.4, "U/h", code="11149^^RXNORM")) == ("vasopressin", 0.04)


def test_the_end_of_one_bag_does_not_stop_the_next():
    bags = [rxa(0.1, "ug/kg/min", NOON, later(60)), rxa(0.2, "ug/kg/min", later(50), later(90))]
    for order in (bags, bags[::-1]):
        final = {minute: value for _, _, value, minute, _ in events_of(*(hl7("RAS^O17", it) for it in order))}
        assert final == {0: 0.1, 50: 0.3, 60: 0.2, 90: 0}


def dose(amount, *more, unit="ug/kg/min", before=(), **named):
    return hl7("RAS^O17", *before, rxa(amount, unit, *more, **named), sent=later(30))


@pytest.mark.parametrize(
    ("messages", "rates"),
    [
        ([dose(0.1), dose(0.1, action="D"), dose(0.2)], {0: 0.2}),
        ([dose(rate) for rate in (0.1, 0.2, 0, 0.2)], {0: 0.2}),
        ([dose(0.1, NOON, later(60)), dose(0.2, NOON, later(90), action="U")], {0: 0.2, 60: 0.2, 90: 0}),
        ([dose(0.1), dose(100, unit="ug", action="D"), dose(100, later(5), unit="mcg/mL")], {0: 0.1}),
        ([dose(0.1), dose(0.1, before=["ORC|DC"])], {0: 0.1, 30: 0}),
        ([dose(0.1), dose(0, later(5)).replace(b"|CP|", b"|NA|")], {0: 0.1, 5: 0}),
        ([dose(0.1), dose(0, later(5)), dose("", later(9))], {0: 0.1, 5: 0}),
        *(
            ([dose(0.1, unit=it)], {0: 0.1})
            for it in ("12^mcg/kg/min^L", "1^MDC_DIM_MICRO_G_PER_KG_PER_MIN", "ug.kg-1.min-1")
        ),
        *(([dose(0.1, code=f"^{it}")], {0: 0.1}) for it in ("Nor-adrenaline", "norEPINEPHrine4mg femoral line")),
        ([dose(4, unit="mg", per="7.5 mL/hr")], {0: None}),
        ([dose(250, NOON, later(50), unit="mL", code="313002^^RXNORM", before=["RXC|A|^Levophed"])], {0: None, 50: 0}),
    ],
    ids=range(14),
)
def test_a_vasopressor_runs_just_when_the_record_says_so(messages, rates):
    assert standing_in(*messages) == {("norepinephrine", minute): rate for minute, rate in rates.items()}


def test_a_rewritten_bolus_counts_once_and_a_carrier_or_a_slow_bag_not_at_all():
    def saline(volume, name="", **more):
        return dose(volume, unit="mL", code=f"^Sodium chloride 0.9%{name}", **more)

    assert standing_in(saline(1000), saline(500, action="U")) == {("fluid_bolus", 0): 500}
    assert standing_in(saline(1000), saline(100, action="U")) == {}
    assert standing_in(saline(250, " with vancomycin"), saline(1000, per="75 mL/hr")) == {}


def test_a_reading_that_its_sender_disowns_does_not_count():
    assert standing_in(oru(obx()), oru(obx('""', status="C"))) == {}
    assert "no true reading" in why_not(oru(obx().replace("mm[Hg]||", "mm[Hg]||INV")))


def test_only_a_fast_and_large_fluid_is_a_bolus():
    def saline(volume, minutes):
        return hl7("RAS^O17", rxa(volume, "mL", end=later(minutes), code="^Sodium chloride 0.9%"))

    assert events_of(saline(500, 30)) == [("p1", "fluid_bolus", 500, 0, 0)]
    assert why_not(saline(1000, 480)) == why_not(saline(10, 1))


def test_admissions_transfers_discharges_and_their_cancellations():
    def course(*steps):
        messages = (adt(trigger, later(10 * n), place) for n, (trigger, place) in enumerate(steps))
        return [(stay, concept, minute, flags) for stay, concept, _, minute, flags in events_of(*messages)]

    came, left = ("p1", "admission", 0, 0), ("p1", "discharge", 10, 0)
    assert course(("A01", "MICU"), ("A02", "SICU")) == [came]
    assert course(("A01", "MICU"), ("A02", "CT"), ("A02", "4ITU")) == [came, left, (*left[:3], RETRACTED)]
    readmitted = events_of(adt("A01"), adt("A02", later(10), "ICU stepdown"), adt("A02", later(900), "CCU"))
    assert readmitted[-1] == ("p1~2", "admission", 1, 900, 0)
    assert course(("A01", "MICU"), ("A03", "MICU"), ("A13", "MICU")) == [came, left, (*left[:3], RETRACTED)]
    assert course(("A01", "MICU"), ("A11", "MICU"))[1] == (*came[:3], RETRACTED)
    assert "is no ICU" in why_not(adt("A01", place="7 West"))


def test_a_date_of_birth_that_cannot_be_read_is_refused_and_the_rest_is_kept():
    assert [round(events_of(adt("A01", patient=f"p1||||{it}"))[1][2]) for it in ("2020", "202003040815")] == [6, 6]
    found = checked(adt("A01", patient="p1||||04.03.2020"))
    assert (len(found.messages), "date of birth" in found.left_out[0].why) == (1, True)


def test_only_its_own_visit_ends_a_stay():
    def visit(trigger, number):
        return adt(trigger, later(int(trigger[1:])), "MICU" + "|" * 16 + number)

    assert [it[1] for it in events_of(visit("A01", "V1"), visit("A03", "V2"), visit("A11", "V2"))] == ["admission"]
    assert events_of(visit("A01", "V1"), visit("A03", "V1"))[-1][1] == "discharge"
    assert "outpatient" in why_not(hl7("ADT^A04", "PV1||O"))


def test_a_transfer_mends_the_time_that_an_update_took_from_the_hospitals_admission():
    update = adt("A08", place="MICU" + "|" * 41 + stamp(later(-6000)))
    assert standing_in(update, adt("A02", later(1)), adt("A02", later(9))) == {("admission", 1): 1}


def test_a_merged_patients_events_go_to_the_survivor():
    found = checked(adt("A01", patient="old"), hl7("ADT^A40", "MRG|old"), oru(obx(), patient="old"))
    assert [(it.stay_id, it.merge_into) for it in found.messages[1:]] == [("old", "p1"), ("p1", "")]


def test_a_sites_map_adds_codes_and_comes_first(tmp_path):
    (site := tmp_path / "site.toml").write_text(
        'rules = [{ concept = "map", codes = ["ARTM"] }, { concept = "ignore", codes = ["8478-0"] }]'
    )
    assert events_of(oru(obx(code="ARTM^^L"), obx(70)), map=site) == A_MAP


def test_test_traffic_and_files_of_another_kind_are_named():
    assert "marked as tests" in checked(oru(obx(), mode="T")).notes[-1]
    with pytest.raises(ForkpointError, match="neither HL7 v2"):
        checked(b"stay_id,time")


SAMPLES = [oru("OBR|1||||||202603011230", obx(), obx("=^3", kind="SN")), adt("A01", more=["MRG|x"])]
SAMPLES += [hl7("RAS^O17", rxa(480, "ug", end=later(5), per="H1")), hl7("ADT^A40", "MRG|old")]
PIECES = st.sampled_from([b"|", b"^", b"~", b"\\", b"&", b"\r", b"9" * 20, b"-", b'""', b"0", b""]) | st.binary(
    max_size=4
)


@settings(max_examples=1500)
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 220), st.integers(0, 9), PIECES), max_size=5))
def test_a_damaged_message_is_read_or_refused(message, edits):
    for at, length, piece in edits:
        message = message[:at] + piece + message[at + length :]
    try:
        reading = Hl7Message(segments_of(message), CODES, FeedConfig()).read()
    except RefusalError:
        return
    told = [it for report in reading.reports for it in messages_of(report, lambda _: Patient())]
    assert all(it.stay_id.isprintable() and all(event[1] >= event[0] for event in it.events) for it in told)
