"""`cost`, `savings`, `diff` and `runs` on stored runs."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest
from support.spender import POLICY, Spender, stored
from typer.testing import CliRunner

from taximeter.cli.app import build_app
from taximeter.evals.gate.baseline_file import Baseline, baseline_text
from taximeter.records import Trace

SMALL = Spender(cases=2, lookups=2)
PLANTED = replace(SMALL, system="It is now 10:{call:02}.\n" + POLICY, fat_chars=12_000, retries=6)


def taximeter(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def as_json(*arguments):
    return json.loads(taximeter(*arguments, "--json", "-"))


def dollars(rows, key="cost"):
    return {row["name"]: Decimal(row[key]) for row in rows}


def test_the_rows_add_up_to_the_providers_bill_across_runs(provider):
    stored(PLANTED.run(provider))
    stored(SMALL.run(provider), keep_text=False)
    content, tools = (dollars(as_json("cost", "--by", by)["rows"]) for by in ("content", "tool"))
    assert sum(content.values()) == sum(tools.values()) == provider.bill
    assert set(content) == {
        *("system", "tools", "user", "assistant", "output", "unknown"),
        *("result:lookup", "result:track", "result:read_manual"),
    }
    assert set(tools) == {None, "unknown", "lookup", "track", "read_manual"}
    assert taximeter("cost", "last", "--by", "content").splitlines()[1].startswith("unknown")


def test_a_case_counts_under_each_of_its_tags_and_once_in_the_total(provider):
    run = replace(SMALL, cases=3).run(provider)
    tags = [("refunds", "slow"), ("refunds",), ()]
    stored(replace(run, cases=tuple(replace(case, tags=own) for case, own in zip(run.cases, tags, strict=True))))
    one, two, three = (case.cost.dollars for case in run.cases)
    report = as_json("cost", "--by", "tag")
    assert dollars(report["rows"]) == {"refunds": one + two, "slow": one, None: three}
    assert Decimal(report["cost"]) == run.cost.dollars
    assert "several tags" in taximeter("cost", "--by", "tag")


@pytest.mark.parametrize("by", ["model", "content"])
def test_calls_that_were_graded_twice_count_once(provider, by):
    run = SMALL.run(provider)
    trials = [replace(t, trace=Trace(replace(call, replayed=True) for call in t.trace)) for t in run.trials]
    cases = tuple(replace(case, trials=(trial,)) for case, trial in zip(run.cases, trials, strict=True))
    for run_id in ("aaaa0001", "bbbb0002"):
        stored(replace(run, id=run_id, kind="grade", cases=cases))
    assert sum(dollars(as_json("cost", "--by", by)["rows"]).values()) == run.cost.dollars
    assert taximeter("cost", "--by", by).splitlines()[0].endswith("paid earlier")


def test_savings_gives_dollars_share_evidence_and_fix(provider):
    stored(PLANTED.run(provider))
    report, lines = as_json("savings"), taximeter("savings").splitlines()
    first = report["findings"][0]
    assert (first["kind"], first["agent"]) == ("unstable_prefix", "main")
    assert first["share"] == pytest.approx(float(Decimal(first["dollars"]) / provider.bill))
    assert f"({first['share']:.0%} of the bill)  unstable_prefix: main: the system prompt" in lines[2]
    assert [line.split()[0] for line in lines[3:6]] == ["seen:", "fix:", "This"]


def test_savings_says_when_there_is_nothing_to_save_and_when_it_cannot_tell(provider):
    seen, unseen = stored(SMALL.run(provider)), stored(SMALL.run(provider), keep_text=False)
    assert taximeter("savings", seen).endswith("\nNothing to save.\n")
    assert "in what could be examined" in taximeter("savings", unseen)


def test_a_prompt_cannot_drive_the_terminal_through_the_evidence(provider):
    stored(replace(SMALL, system="\x9b2J\u202e{call}" + POLICY).run(provider))
    assert "\\x9b2J\\u202e" in taximeter("savings")


def test_diff_names_a_timestamp_a_fat_result_and_a_retry_loop_in_its_first_lines(provider):
    old, new = (stored(replace(agent, cases=6).run(provider)) for agent in (SMALL, PLANTED))
    lines = taximeter("diff", old, new).splitlines()
    opening = "\n".join(lines[: lines.index("")])
    for cause in ("the system prompt keeps changing", "results of read_manual", "track is called again"):
        assert cause in opening
    assert len(lines) < 32
    report = as_json("diff", old, new)
    was, now = (Decimal(report[side]["cost_of_one_trial_each"]) for side in ("before", "now"))
    assert round(sum(dollars(report["causes"], "dollars").values()), 6) == round(now - was, 6)
    assert taximeter("diff", old, new, "--all").count("\ndearer") == 6


@pytest.mark.parametrize(
    ("before", "now", "cause"),
    [
        ({"marks": ()}, {"fat_chars": 40_000}, "result:read_manual"),
        ({}, {"marks": ()}, "no_caching"),
        ({}, {"model": "claude-opus-5-5"}, "rates"),
        ({}, {"misses": (1, 2, 3, 4)}, "provider_misses"),
    ],
)
def test_one_change_is_the_main_cause(provider, before, now, cause):
    agent = replace(SMALL, **before)
    causes = as_json("diff", stored(agent.run(provider)), stored(replace(agent, **now).run(provider)))["causes"]
    assert causes[0]["name"] == cause
    assert Decimal(causes[0]["dollars"]) > Decimal("0.8") * sum(dollars(causes, "dollars").values())


def test_against_a_baseline_file_diff_lists_the_newer_runs_savings(provider, tmp_path):
    (file := tmp_path / "baseline.json").write_text(baseline_text(Baseline.from_run(SMALL.run(provider), {})))
    assert "large results of read_manual" in taximeter("diff", file, stored(PLANTED.run(provider)))


def test_text_that_the_suite_ignores_comes_last_in_a_diff(provider, tmp_path):
    (suite := tmp_path / "suite.yaml").write_text("replay_ignore: ['May \\d+']")
    runs = (replace(SMALL, system=f"Today is May {day}.").run(provider) for day in (1, 2))
    lines = taximeter("diff", *(stored(replace(run, suite=str(suite))) for run in runs)).splitlines()
    assert lines[3:6] == ["", "also: main: system prompt changed, but only in text that replay_ignore names", ""]


def test_runs_shows_the_model_or_the_variant(provider):
    stored(SMALL.run(provider))
    stored(replace(SMALL.run(provider), variant="tone=curt"))
    _, varied, plain = taximeter("runs").splitlines()
    assert " tone=curt " in varied
    assert " claude-sonnet-4-5" in plain
