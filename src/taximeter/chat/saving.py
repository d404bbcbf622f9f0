"""Keeps a conversation as a case: the one under way in a chat, or a trial of a stored run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from taximeter.errors import NoVerdictError, UsageError
from taximeter.evals.checks.base import SyncCheck
from taximeter.evals.checks.trial_trace import visible_calls
from taximeter.evals.suite import Suite
from taximeter.evals.suites.proposals import AnsweredTurn, propose_case
from taximeter.evals.suites.saving import NameTakenError, append_case, case_as_written
from taximeter.evals.suites.values import as_list, names
from taximeter.evals.suites.yaml_writer import CaseData, block_lines
from taximeter.records import CaseResult, Run, Trace, Trial
from taximeter.redaction import REDACTED, holds_secret, redact
from taximeter.report.case_lines import find_case
from taximeter.report.text import labelled, printable

_SUITE_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True, slots=True)
class SavedCase:
    """What came of saving a case."""

    yaml: Sequence[str]
    file: Path | None = None
    problem: str | None = None
    """Why no file changed."""
    remarks: Sequence[str] = ()

    def lines(self) -> list[str]:
        heading = f"Saved to {self.file}:" if self.file else "Nothing was changed. To paste under `cases:`"
        notes = [line for remark in self.remarks for line in labelled("note:", redact(remark))]
        return [printable(heading), *(printable(f"  {line}") for line in self.yaml), *notes]


def save_case(
    case: CaseData, turns: Sequence[AnsweredTurn], path: Path, agent: str | None, remarks: Sequence[str]
) -> SavedCase:
    """Append the case to the suite. `agent` is how a suite in that folder names the agent that was talked to."""
    if any(holds_secret(turn.prompt) or REDACTED in turn.prompt for turn in turns):
        remarks = [*remarks, "a key in a prompt was redacted"]
    try:
        file, suite = append_case(path, case, agent)
    except NameTakenError:
        raise
    except UsageError as error:
        return SavedCase(block_lines(case), problem=str(error), remarks=remarks)
    if not (agent or suite.load_agent or suite.command or suite.service):
        remarks = [*remarks, f"to run it, {path} needs an agent, command or service"]
    return SavedCase(block_lines(case), file, remarks=[*remarks, *_shared_complaints(suite, turns)])


def save_trial(run: Run, case_name: str, number: int | None, name: str | None, path: Path | None) -> SavedCase:
    """A simulated conversation keeps its case's checks and scene. Any other keeps the scene, with new checks."""
    result = find_case(run, case_name)
    trial = _trial_numbered(result, number)
    calls = visible_calls(trial.trace)
    # A turn on which the agent crashed is the very one to keep, but an imported one has nothing to check.
    logged = [turn for turn in trial.turns if turn.reply is not None or trial.verdict == "fail"]
    turns = [
        AnsweredTurn(turn.prompt, turn.reply or "", [call for call in calls if call.turn == number])
        for number, turn in enumerate(logged, 1)
    ]
    if not turns or not all(turn.prompt.strip() for turn in turns):
        raise UsageError(f"{result.name!r} cannot be saved: the run does not hold what the user said in it")
    source, written = _source_of(run, result.name)
    path, remarks = path or source or Path("suite.yaml"), []
    title, keys = name or str(written["name"] if written else result.name), written or {}
    is_at_home = source is not None and source.resolve() == path.resolve()
    if is_at_home and "user" in keys:
        case = _scripted(title, turns, keys)
    else:
        scene = _scene(trial, keys, is_at_home=is_at_home)
        case = propose_case(title, turns, with_cost=not any(call.priced_as for call in calls)) | scene
        remarks.append("its checks say what the agent did in this conversation; change them to say what it should do")
    try:
        return save_case(case, turns, path, None, remarks)
    except NameTakenError:
        if name:
            raise
        return save_case({**case, "name": f"{case['name']} (trial {trial.number})"}, turns, path, None, remarks)


def _scripted(name: str, turns: Sequence[AnsweredTurn], written: CaseData) -> CaseData:
    """The case with its simulated user's messages as turns. The turns that it scripted itself keep their checks."""
    script: list[CaseData] = [{"prompt": redact(turn.prompt)} for turn in turns]
    for turn, own in zip(script, as_list(written.get("turns")), strict=False):
        if isinstance(own, dict) and own.get("checks"):
            turn["checks"] = own["checks"]
    kept = {key: value for key, value in written.items() if key not in ("name", "user", "prompt", "turns")}
    return {"name": name, "turns": script, **kept}


def _scene(trial: Trial, written: CaseData, *, is_at_home: bool) -> CaseData:
    """What the new case needs to go as this trial did. Above all, a tool that was kept from running must stay so."""
    # Hooks are named by their path from the suite that has them.
    keys = ("stop_at", "tool_results", "timeout", *(("fixture", "setup", "teardown") if is_at_home else ()))
    scene = {key: written[key] for key in keys if written.get(key) is not None}
    if trial.ended_by == "stop_at":
        # The rule may be the suite's, or in a file that is not read here. Only the trial's note names the tool.
        stopped = (tool for call in trial.trace for tool in call.tools if any(repr(tool) in n for n in trial.notes))
        scene["stop_at"] = list(dict.fromkeys([*names(scene.get("stop_at", ()), "a tool's name"), *stopped]))
    return scene


def _source_of(run: Run, case_name: str) -> tuple[Path | None, CaseData | None]:
    """The suite file that a case came from, unless it is Python, and the case as it is written there."""
    # A run's name is its suites' paths and its flags, joined by spaces. A path may hold spaces too.
    words = run.suite.split(" ") if run.kind in ("eval", "baseline") else []
    spans = (" ".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2))
    files = [Path(span) for span in spans if span.lower().endswith(_SUITE_SUFFIXES) and os.path.isfile(span)]  # noqa: PTH113
    for file in files:
        # A name that two suites share has its suite in front.
        if written := case_as_written(file, case_name.removeprefix(f"{file}: ")):
            return file, written
    return files[0] if len(files) == 1 else None, None


def _trial_numbered(case: CaseResult, number: int | None) -> Trial:
    """By default the first that failed, since that is the one worth keeping."""
    trials = sorted(case.trials, key=lambda trial: trial.verdict != "fail")
    if (trial := next((trial for trial in trials if number in (None, trial.number)), None)) is None:
        raise UsageError(f"{case.name!r} has no trial{'s' if number is None else f' {number}'}")
    return trial


def _shared_complaints(suite: Suite, turns: Sequence[AnsweredTurn]) -> Iterator[str]:
    """Of the checks that cost nothing and run none of the user's code."""
    trace = Trace(call for turn in turns for call in turn.calls)
    for check in suite.shared_checks:
        with suppress(NoVerdictError):
            if isinstance(check, SyncCheck) and (complaint := check(trace, turns[-1].reply)):
                yield f"a check that all cases share fails on this conversation: {complaint}"
