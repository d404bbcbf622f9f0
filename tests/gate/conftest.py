from decimal import Decimal
from itertools import cycle

import pytest

from taximeter.evals.cases import Case
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.gate.baseline_file import Baseline, baseline_text
from taximeter.records import Call, CaseResult, Run, ToolCall, Trace, Trial
from taximeter.report.files import open_report

VERDICTS = {"P": "pass", "F": "fail", "E": "error"}
RATES = {"input": Decimal(1), "output": Decimal(5), "cache_read": Decimal("0.1"), "cache_write": Decimal("1.25")}


class Make:
    """Builds records in few words. A string such as "PFE" stands for a pass, a failure and an error."""

    @staticmethod
    def trials(letters, calls=(), case="a"):
        return [
            Trial(case=case, number=number, verdict=VERDICTS[letter], trace=Trace(calls))
            for number, letter in enumerate(letters, 1)
        ]

    @staticmethod
    def call(sent=1000, answer=100, cached=0, times=1, **fields):
        """Priced at RATES, multiplied by `times`."""
        rates = {kind: rate * times for kind, rate in RATES.items()}
        cost = ((sent - cached) * rates["input"] + cached * rates["cache_read"] + answer * rates["output"]) / 10**6
        tokens = {"input_tokens": sent, "output_tokens": answer, "cache_read_tokens": cached}
        return Call(**{"model": "small", "cost": cost, "rates": rates, **tokens, **fields})

    @classmethod
    def research(cls, query="founder", found="Ada Okonkwo founded it in 2019.", said="Ada did.", error=False, **main):
        """An agent asks its subagent, which searches."""
        ask = cls.call(tool_calls=(ToolCall("research", {"question": f"Who is the {query}?"}, "t1", said),), **main)
        inside = {"agent": "subagent", "parent_id": ask.id, "parent_tool_call_id": "t1"}
        search = cls.call(tool_calls=(ToolCall("search", {"query": query}, "t2", found, error),), **inside)
        return [ask, search, cls.call(text=said, **inside), cls.call(text=f"I hear: {said}", **main)]

    @staticmethod
    def cases(names, **fields):
        return [Case(name, f"ask {name}", **fields) for name in names]

    @classmethod
    def run(cls, trials_by_case, **fields):
        trials = {name: cls.trials(t, case=name) if isinstance(t, str) else t for name, t in trials_by_case.items()}
        cases = tuple(CaseResult(name=name, verdict="pass", trials=tuple(ran)) for name, ran in trials.items())
        return Run(**{"suite": "suite.yaml", "verdict": "pass", "cases": cases, **fields})

    @classmethod
    def baseline(cls, trials_by_case):
        fingerprints = {case.name: f"{fingerprint(case)}.agent" for case in cls.cases(trials_by_case)}
        return Baseline.from_run(cls.run(trials_by_case), fingerprints)

    @staticmethod
    def file(baseline, path):
        with open_report(path) as file:
            file.write(baseline_text(baseline))

    @classmethod
    def drive(cls, gate, cases, scripts, rounds=100):
        """Runs what the gate wants. Each case goes round its script; one with no script passes."""
        scripts = {case.name: scripts.get(case.name, "P") for case in cases}
        supply = {name: cycle(cls.trials(s) if isinstance(s, str) else s) for name, s in scripts.items()}
        trials = {case.name: [] for case in cases}
        for _ in range(rounds):
            missing = [name for name, count in gate.wanted(trials).items() for _ in range(count - len(trials[name]))]
            if not missing:
                break
            for name in missing:
                trials[name].append(next(supply[name]))
        results = [gate.judge(case, trials) for case in cases]
        verdict, notes = gate.conclude(results)
        return verdict, {result.name: result for result in results}, "\n".join(notes)


@pytest.fixture(scope="session")
def make():
    return Make
