import csv
from pathlib import Path

import pytest

from taximeter import UsageError

SUITE = "checks: [{reply_contains: 'yes'}]\n"
PASS, FAIL = '{"reason": "Kind.", "verdict": "pass"}', '{"reason": "Curt.", "verdict": "fail"}'


def line(name, reply):
    return {"name": name, "messages": [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": reply}]}


@pytest.fixture
def labelled(grade):
    def run(labels, lines=(("a", "yes"), ("b", "no")), suite=SUITE, *flags):
        Path("labels.csv").write_bytes(labels if isinstance(labels, bytes) else labels.encode())
        graded = grade(suite, [line(*each) for each in lines], "--labels", "labels.csv", "--store", "off", *flags)
        graded.agreement = graded.report["agreement"]
        graded.warnings = " ".join(graded.agreement["warnings"])
        return graded

    return run


def cells(counts):
    return [counts[cell] for cell in ("tp", "fn", "fp", "tn")]


def test_counts_rates_and_kappa(labelled):
    rows = [("yes", "pass")] * 20 + [("no", "pass")] * 5 + [("yes", "fail")] * 10 + [("no", "fail")] * 15
    labels = "name,label\n" + "".join(f"{number},{label}\n" for number, (_, label) in enumerate(rows))
    graded = labelled(labels, [(number, reply) for number, (reply, _) in enumerate(rows)])
    assert cells(graded.agreement) == cells(graded.agreement["checks"][0]) == [20, 5, 10, 15]
    assert graded.agreement["kappa"] == pytest.approx(0.4) and not graded.warnings and graded.code == 1
    assert graded.agreement["false_pass_interval"] == pytest.approx([0.2340, 0.5926], abs=1e-4)
    assert "false fails 20.0% (95%: 8.9% to 39.1%)" in graded.output and "5 more disagreements" in graded.output


def test_each_check_has_its_own_counts_and_a_disagreement_has_the_judges_reason(labelled, provider):
    provider.script(PASS, FAIL)
    criterion = "It is kind to the customer, " + "and patient, " * 5 + "throughout"
    labels = f'name,check,label,note\na,judge,bad,smug\nb,"{criterion}",bad\na,reply_contains: yes,good\nb,,good\n'
    graded = labelled(labels, [("a", "yes"), ("b", "no")], f"checks: [{{judge: '{criterion}'}}, {SUITE[9:]}", "-j", "1")
    assert [cells(counts) for counts in graded.agreement["checks"]] == [[0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 0]]
    assert cells(graded.agreement) == [1, 1, 1, 1] and graded.agreement["checks"][2]["check"] is None
    false_pass, false_fail = graded.agreement["disagreements"]
    assert "Kind." in false_pass["reason"] and false_pass["note"] == "smug" and "Curt." in false_fail["reason"]
    assert "FALSE PASS a (trial 1, judge: It is kind" in graded.output and "too few" in graded.warnings


def test_an_error_counts_as_neither(labelled):
    graded = labelled("name,label\na,pass\nb,fail\n", suite="checks: [{max_cost: 1}]")
    assert cells(graded.agreement) == [0] * 4 and graded.agreement["no_verdict"] == 2
    assert graded.agreement["kappa"] is None and "nothing was measured" in graded.warnings


@pytest.mark.parametrize(
    ("labels", "counts", "warning"),
    [
        ("name,label\na,pass\n", [1, 0, 0, 0], "all of one kind"),
        ("name,label\na,pass\nzebra,fail\n", [1, 0, 0, 0], "labels.csv:3 ('zebra')"),
        ("name,trial,label\na,1,pass\na,2,fail\n", [1, 0, 0, 0], "trial 2 of 'a'"),
        ("name,check,label\na,judge,pass\n", [0, 0, 0, 0], "'judge' is none of 'reply_contains: yes'"),
        ("name,label\na,pass\na,yes\nb,\n", [1, 0, 0, 0], "all of one kind"),
    ],
)
def test_a_label_that_tells_nothing_is_warned_of(labelled, labels, counts, warning):
    graded = labelled(labels)
    assert cells(graded.agreement) == counts and warning in graded.warnings and "[labels] warning" in graded.output


def test_rows_without_a_trial_go_in_order(labelled):
    lines = [("a", "yes"), ("a", "no")]
    assert cells(labelled("name,label\na,1\na,0\n", lines).agreement) == [1, 0, 0, 1]
    assert cells(labelled("name,label,trial\na,1,2\na,0,1\n", lines).agreement) == [0, 1, 1, 0]
    assert "taken in order" in labelled("name,label\na,1\n", lines).warnings


def test_a_file_as_a_spreadsheet_saves_it(labelled):
    text = "My labels;;\r\n\r\nName;Who;Label\r\n'=a;me; TRUE \r\n;;\r\n'tis;me;No\r\n"
    assert cells(labelled(text.encode("utf-16"), [("=a", "yes"), ("'tis", "no")]).agreement) == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("name,label\na,maybe\n", "labels.csv:2: a label is pass or fail"),
        ("name,label\na,pass\na,fail\n", "labels.csv:3: 'a' has the opposite label on line 2"),
        ("name,label,trial\na,pass,first\n", "labels.csv:2: trial is a number"),
        ("name,label,chek\na,pass,judge\n", "did you mean 'check'"),
        ("name,verdict\na,pass\n", "labels.csv:1: .*'label'"),
        ("name,label\n,pass\n", "labels.csv:2: this label has no name"),
        ("name,label\na,\n", "no row has a label"),
    ],
)
def test_a_bad_file_is_refused_before_a_judge_is_paid(labelled, provider, labels, message):
    with pytest.raises(UsageError, match=message):
        labelled(labels, suite="checks: [{judge: It is kind}]")
    assert provider.billed_calls == 0


def test_k_can_be_repeated_and_leaves_other_labels_out(labelled):
    lines = [("a", "yes"), ("b", "no"), ("c", "no")]
    graded = labelled("name,label\na,1\nb,0\nc,1\n", lines, SUITE, "-k", "a", "-k", "b")
    assert cells(graded.agreement) == [1, 0, 0, 1] and "no saved" not in graded.warnings


def test_the_published_agreement_of_agent_as_a_judge(labelled, shared):
    with (shared / "judge" / "devai.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    published = {"MetaGPT": [69, 12, 17, 268], "GPT-Pilot": [142, 21, 28, 175], "OpenHands": [140, 17, 19, 190]}
    # One check for each agent, which repeats the recorded verdict.
    cases = ", ".join(f"{{name: {agent}, prompt: x, checks: [{{reply_contains: {agent}}}]}}" for agent in published)
    labels = "name,check,label\n" + "".join(f"{row['agent']},reply_contains,{row['human']}\n" for row in rows)
    lines = [(row["agent"], row["agent"] if row["judge"] == "1" else "no") for row in rows]
    agreement = labelled(labels, lines, f"cases: [{cases}]").agreement
    assert {counts["check"].split()[1]: cells(counts) for counts in agreement["checks"]} == published
    assert cells(agreement) == [351, 50, 64, 633] and round(agreement["accuracy"], 4) == 0.8962
    assert (round(1 - agreement["false_fail_rate"], 3), round(1 - agreement["false_pass_rate"], 3)) == (0.875, 0.908)
