from dataclasses import replace

import pytest
from typer.testing import CliRunner

from taximeter.cli.app import build_app
from taximeter.errors import UsageError
from taximeter.evals.gate.baseline_file import Baseline
from taximeter.records import Trace, TurnLog
from taximeter.store.writer import StoreSink


def diff(*arguments):
    result = CliRunner().invoke(build_app(), ["diff", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def stored(run, keep_text=True):
    sink = StoreSink(keep_text=keep_text, warn=pytest.fail)
    sink.run_started(run, dict.fromkeys((case.name for case in run.cases), "same"))
    for case in run.cases:
        for trial in case.trials:
            sink.trial_finished(trial)
        sink.case_finished(case)
    sink.run_finished(run)
    return run.id


@pytest.fixture
def runs(make):
    def trials(name, letters, **research):
        ran = make.trials(letters, case=name)
        turns = (TurnLog("ask", "answer"),)
        return [replace(trial, turns=turns, trace=Trace(make.research(**research))) for trial in ran]

    old = {name: trials(name, "PPPP", system="Be brief.") for name in ("broken", "dearer", "gone")}
    new = {
        "broken": trials("broken", "FFFF", system="Be long.", found="No match.\x1b[2J\x9b"),
        "dearer": trials("dearer", "PPPP", system="Be long.", answer=400),
        "added": trials("added", "PE"),
    }
    return make.run(old, started_at=1), make.run(new, started_at=2)


@pytest.mark.parametrize("as_files", [(False, False), (True, False), (False, True), (True, True)])
def test_runs_and_baseline_files_compare_alike_in_any_mix(make, runs, tmp_path, as_files):
    sides = []
    for run, as_file in zip(runs, as_files, strict=True):
        sides.append(tmp_path / f"{run.id}.json" if as_file else stored(run))
        if as_file:
            make.file(Baseline.from_run(run, {}), sides[-1])
    lines = diff(*sides).splitlines()
    assert lines[0].endswith(": 12/12 trials passed, $0.072000")
    assert (
        lines[2] == "cost:   $0.012000 -> $0.015000 (+25%) for one trial of the 2 cases with a known cost on both sides"
    )
    named = "" if as_files[1] else " in trial 1"
    assert lines[lines.index("") + 1 :] == [
        "in 2 cases: main: system prompt changed",
        "  |   - Be brief.",
        "  |   + Be long.",
        "",
        "worse   broken: passed 4/4 -> 0/4; cost $0.006000 -> $0.006000 a trial",
        f"  why: first difference{named}, at step 1 inside research: "
        "search returned something else for the same arguments",
        '    |   passing: search(query="founder") -> "Ada Okonkwo founded it in 2019."',
        '    |   failing: search(query="founder") -> "No match.\\u001b[2J\\x9b"',
        "dearer  dearer: passed 4/4 -> 4/4; cost $0.006000 -> $0.009000 a trial (+50%)",
        "  why: the cost rose through longer answers (100 -> 250 tokens a call)",
        "new     added: passed 1/1; cost $0.006000 a trial",
        "removed gone: passed 4/4; cost $0.006000 a trial",
        "",
        "4 cases: 1 worse, 1 dearer, 1 new, 1 removed",
    ]


def test_the_default_is_the_last_two_runs_of_the_last_suite(make, runs):
    old = stored(runs[0])
    stored(make.run({"a": "P"}, suite="other.yaml", started_at=1.5))
    new = stored(runs[1])
    stored(make.run({"a": "P"}, kind="chat", started_at=3))
    assert diff() == diff(old) == diff(old, new)


def test_the_default_passes_over_a_grading(make, runs):
    old, new = stored(runs[0]), stored(runs[1])
    stored(make.run({"a": "P"}, kind="grade", suite="checks.yaml", started_at=3))
    assert diff() == diff(old, new)


def test_a_run_stored_without_text_is_not_misdiagnosed(runs):
    output = diff(stored(runs[0]), stored(runs[1], keep_text=False))
    assert "stored without text" in output
    assert "system prompt" not in output
    assert "first difference" not in output


def test_one_failure_is_not_called_a_regression(make):
    assert "too few trials to rule out luck" in diff(stored(make.run({"a": "P"})), stored(make.run({"a": "F"})))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "no stored run to compare with"), (("zzzz",), "no stored run 'zzzz'"), (("b.json",), "no such baseline")],
)
def test_a_missing_side_is_a_usage_error(runs, arguments, message):
    stored(runs[0])
    with pytest.raises(UsageError, match=message):
        diff(*arguments)
