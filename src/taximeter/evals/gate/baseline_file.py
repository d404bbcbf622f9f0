"""A baseline: how each case did, kept as a JSON file for git."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.diagnosis.behaviour import Behaviour
from taximeter.evals.diagnosis.routes import Route, canonical_json
from taximeter.evals.diagnosis.setups import Setup
from taximeter.evals.diagnosis.spending import MeanUsage, Spending
from taximeter.evals.gate.stopping import MOST_RECORDED
from taximeter.records import Before, CaseResult, Cost, Run, json_default
from taximeter.records.cost import exactly

FORMAT = 1

_RECORD_AGAIN = "record it again with `taximeter baseline`"
_CONFLICT = re.compile(r"^(<{7}|={7}|>{7})", re.M)
_WIDTH = 120
_MOST_BYTES = 200_000_000


@dataclass(frozen=True, slots=True)
class RecordedCase:
    fingerprint: str
    before: Before
    spending: Spending
    behaviour: Behaviour

    @classmethod
    @exactly
    def of(cls, case: CaseResult, own_fingerprint: str) -> "RecordedCase":
        decided = [trial for trial in case.trials if trial.verdict != "error"]
        cost = sum((trial.cost for trial in decided), Cost())
        mean = round(cost.dollars / len(decided), 12) if decided and cost.complete else None
        return cls(
            own_fingerprint, Before(case.passes, len(decided), mean), Spending.of(decided), Behaviour.of(decided)
        )


@dataclass(frozen=True, slots=True)
class Baseline:
    suite: str
    cases: Mapping[str, RecordedCase]

    @classmethod
    def from_run(cls, run: Run, fingerprints: Mapping[str, str]) -> "Baseline":
        """Errored trials are left out, and so is the part of a fingerprint after a dot, which is the agent's."""
        own = {name: whole.partition(".")[0] for name, whole in fingerprints.items()}
        cases = {case.name: RecordedCase.of(case, own.get(case.name, "")) for case in run.cases}
        return cls(run.suite, cases)

    def holds(self, case: Case) -> bool:
        """It has this case, with the prompts and checks that the case has now."""
        return case.name in self.cases and self.cases[case.name].fingerprint == fingerprint(case)

    def updated(self, suite: str, names: Sequence[str], fresh: Mapping[str, RecordedCase]) -> "Baseline":
        """With `fresh` recordings of some of the suite's cases. If it was made for other suites, their cases stay."""
        cases = {**self.cases, **fresh}
        return Baseline(self.suite, {name: cases[name] for name in names} if suite == self.suite else cases)


def baseline_text(baseline: Baseline) -> str:
    return _laid_out(_document(baseline), 0) + "\n"


def read_baseline(path: str | Path) -> Baseline:
    from pydantic import TypeAdapter, ValidationError

    document = _read_document(Path(path))
    try:
        stored = TypeAdapter(_StoredFile).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, " > ".join(map(str, first["loc"])), first["msg"].lower()) from None
    cases = {}
    for name, case in stored.cases.items():
        if fault := case.fault(stored.setups):
            raise _damaged(path, f"cases > {name}", fault)
        cases[name] = RecordedCase(
            case.fingerprint,
            Before(case.passed, case.trials, case.cost_per_trial),
            Spending(case.agent_costs, case.usage, case.rates),
            Behaviour(tuple(stored.setups[key] for key in case.setups), case.passing_routes, case.failing_route),
        )
    return Baseline(stored.suite, cases)


@dataclass(frozen=True)
class _StoredCase:
    __pydantic_config__ = {"allow_inf_nan": False}  # noqa: RUF012

    fingerprint: str
    passed: int
    trials: int
    cost_per_trial: Decimal | None
    agent_costs: tuple[Decimal, ...] | None
    usage: MeanUsage
    rates: dict[str, float]
    setups: tuple[str, ...]
    passing_routes: tuple[Route, ...]
    failing_route: Route | None = None

    def fault(self, setups: Mapping[str, Setup]) -> str | None:
        if not 0 <= self.passed <= self.trials:
            return f"{self.passed} of {self.trials} trials cannot have passed"
        if max(self.trials, len(self.agent_costs or ())) > MOST_RECORDED:
            return f"a baseline holds at most {MOST_RECORDED:,} trials of a case"
        if any(not 0 <= cost < 10**9 for cost in (self.cost_per_trial or 0, *(self.agent_costs or ()))):
            return "a cost is out of range"
        return next((f"there is no set-up named {key!r}" for key in self.setups if key not in setups), None)


@dataclass(frozen=True)
class _StoredFile:
    suite: str
    setups: dict[str, Setup]
    cases: dict[str, _StoredCase]


def _read_document(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UsageError(f"{path}: too large to be a baseline (over {_MOST_BYTES // 10**6} MB)")
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
        if conflict := _CONFLICT.search(text):
            line = text.count("\n", 0, conflict.start()) + 1
            raise UsageError(f"{path}:{line}: unresolved merge conflict; keep one side whole, or {_RECORD_AGAIN}")
        document = json.loads(text, object_pairs_hook=partial(_without_repeats, path))
    except FileNotFoundError:
        raise UsageError(f"{path}: no such baseline; record one with `taximeter baseline SUITE -o {path}`") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot read the baseline: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: not valid JSON ({error.msg}); {_RECORD_AGAIN}") from None
    except UsageError:
        raise
    except (ValueError, RecursionError):
        raise UsageError(f"{path}: not a baseline: it cannot be read as JSON text") from None
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(f"{path}: this baseline has format {version}, from a newer taximeter; upgrade to read it")
    if version != FORMAT or "verdict" in document:
        raise UsageError(f"{path}: not a baseline; `taximeter baseline SUITE -o FILE` writes one")
    return dict(document)


def _without_repeats(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge that keeps both sides leaves a key twice, and JSON would silently take the second."""
    if len(data := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise UsageError(f"{path}: {json.dumps(key)} appears twice; keep one, or {_RECORD_AGAIN}")
    return data


def _damaged(path: str | Path, place: str, fault: str) -> UsageError:
    return UsageError(f"{path}: damaged at {place}: {fault}; restore the file, or {_RECORD_AGAIN}")


def _document(baseline: Baseline) -> dict[str, Any]:
    # Set-ups are named after their agents, not by a hash, so that editing a prompt changes one place in the file.
    keys: dict[str, str] = {}
    setups: dict[str, Any] = {}
    uses: Counter[str] = Counter()

    def key_of(setup: Setup) -> str:
        data = asdict(setup)
        identity = canonical_json(data)
        if identity not in keys:
            uses[setup.agent] += 1
            keys[identity] = f"{setup.agent}#{uses[setup.agent]}"
            setups[keys[identity]] = data
        return keys[identity]

    cases = {name: _case_data(case, [*map(key_of, case.behaviour.setups)]) for name, case in baseline.cases.items()}
    return {"format": FORMAT, "suite": baseline.suite, "setups": setups, "cases": cases}


def _case_data(case: RecordedCase, setups: list[str]) -> dict[str, Any]:
    failing = case.behaviour.failing
    return {
        "fingerprint": case.fingerprint,
        "passed": case.before.passed,
        "trials": case.before.trials,
        "cost_per_trial": case.before.cost_per_trial,
        "agent_costs": case.spending.costs,
        "usage": asdict(case.spending.usage),
        "rates": case.spending.rates,
        "setups": setups,
        "passing_routes": [_route_data(route) for route in case.behaviour.passing],
        **({} if failing is None else {"failing_route": _route_data(failing)}),
    }


def _route_data(route: Route) -> list[dict[str, Any]]:
    steps = [asdict(replace(step, steps=())) | {"steps": _route_data(step.steps)} for step in route]
    return [{key: value for key, value in step.items() if value or key in ("agent", "text")} for step in steps]


def _laid_out(value: Any, depth: int) -> str:
    """JSON with one step or one line of a prompt on each line, and short things kept together."""
    line = json.dumps(value, ensure_ascii=False, default=json_default)
    if not isinstance(value, dict | list | tuple) or (depth and len(line) <= _WIDTH - 2 * depth):
        return line
    if isinstance(value, dict):
        if not any(isinstance(item, dict | list | tuple) for item in value.values()):
            return line
        items = [f"{json.dumps(key, ensure_ascii=False)}: {_laid_out(item, depth + 1)}" for key, item in value.items()]
    elif all(isinstance(item, Decimal) for item in value):
        return line
    else:
        items = [_laid_out(item, depth + 1) for item in value]
    indent = "  " * depth
    return f"{line[0]}\n" + ",\n".join(f"{indent}  {item}" for item in items) + f"\n{indent}{line[-1]}"
