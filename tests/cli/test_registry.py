from forkpoint.registry.references import Alias, Version
from support.processes import forkpoint, refusal, reported


def test_from_a_refusal_to_a_rollback_the_history_says_who_when_and_why(registry, ward_folder):
    assert reported("models", "promote", "icu/2", "--reason=less advice")["previous"] == "icu/1"
    refused = reported("models", "promote", "icu/1", "--on", ward_folder, status=1)
    assert [it["gate"] for it in refused["gates"] if not it["passed"]] == ["ess", "clinicians"]
    assert "in a replay" in refused["gates"][-1]["finding"]
    assert "icu/1 is icu@champion, in place of icu/2" in forkpoint("models", "rollback", "icu").stdout
    registry.store.mirror(Alias("icu", "champion"), Version("icu", 2))
    found = reported("models", "history", "icu")
    assert [[it[key] for key in ("action", "from", "to", "reason", "override")] for it in found["history"]] == [
        ["promoted", None, "icu/1", "", "a test"],
        ["promoted", "icu/1", "icu/2", "less advice", ""],
        ["refused", "icu/2", "icu/1", "", ""],
        ["rolled back", "icu/2", "icu/1", "", "a test"],
    ]
    assert "MLflow shows icu@champion as icu/2" in found["mlflow_discrepancies"][0]
    [then] = reported("models", "history", "icu", "--at", found["history"][2]["at"])["history"]
    assert (then["to"], bool(then["by"])) == ("icu/2", True)
    forkpoint("models", "mirror", "icu")
    assert registry.discrepancies(["icu"]) == []


def test_a_diff_counts_what_predict_would_show(registry, ward_folder, ward, bundle, tmp_path):
    from forkpoint.features import decision_table

    advice = bundle.predict(decision_table(ward))["recommendation"]
    found = reported("models", "diff", "icu/1", "icu/2", ward_folder)
    assert (found["rows"], found["rows_changed"], found["rows_opposed"]) == (len(advice), advice.count(), 0)
    assert {it["first"]: it["rows"] for it in found["advice"]} == advice.value_counts().to_dict()
    forkpoint("report", "icu", "--out", tmp_path / "r.html", "--examples", ward_folder)
    assert (tmp_path / "r.html").stat().st_mode & 0o077 == 0
    assert "--region or --all" in refusal("models", "review", "icu", "--veto", "--by=A doctor")
