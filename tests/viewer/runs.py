"""Runs built by hand for the viewer's tests and its benchmark."""

import json
from dataclasses import replace
from decimal import Decimal

from taximeter.records import (
    Before,
    Call,
    CaseResult,
    Complaint,
    Cost,
    Message,
    Run,
    RunSummary,
    ToolCall,
    ToolSpec,
    Trace,
    Trial,
    TrialId,
    TurnLog,
)
from taximeter.store.writer import StoreSink

NOON = 1_790_000_000.0
RATES = {"input": Decimal(1), "output": Decimal(5), "cache_read": Decimal("0.1")}
TOOLS = (ToolSpec("calculator", "Evaluate an expression.", {"type": "object"}), ToolSpec("research", "Ask the docs."))
POLICY = "Refunds are given within 30 days of purchase, to the original payment method."


def call(tokens_in=312, tokens_out=47, cached=0, **fields):
    cost = ((tokens_in - cached) + cached * RATES["cache_read"] + tokens_out * RATES["output"]) / 1_000_000
    defaults = {
        "model": "claude-haiku-4-5",
        "provider": "anthropic",
        "api": "messages",
        "stop_reason": "tool_use" if fields.get("tool_calls") else "end_turn",
        "cost": cost,
        "rates": RATES,
        "seconds": 0.4 + tokens_out / 90,
        "system": "You are the support agent of Nimbus Labs. Be brief.",
        "offered_tools": TOOLS,
    }
    return Call(input_tokens=tokens_in, output_tokens=tokens_out, cache_read_tokens=cached, **defaults | fields)


def in_sequence(calls):
    now, timed = NOON, []
    for each in calls:
        timed.append(replace(each, started_at=now))
        now += each.seconds + (0.35 if each.tool_calls else 0.02)
    return Trace(timed)


def trial(case, calls, prompt, number=1, complaints=(), **fields):
    reply = next((each.text for each in reversed(calls) if each.agent == "main"), None)
    defaults = {"verdict": "fail" if complaints else "pass", "turns": (TurnLog(prompt, reply),)}
    seconds = sum(each.seconds for each in calls)
    return Trial(
        case=case, number=number, complaints=complaints, trace=in_sequence(calls), seconds=seconds, **defaults | fields
    )


def answered(history, tool):
    return (*history, Message("assistant", tool_calls=(tool,)), Message("tool", tool.result, tool_call_id=tool.id))


def sum_trial(number=1, case="uses the calculator for arithmetic"):
    prompt = f"What is 6 * {number + 6}?"
    tool = ToolCall("calculator", {"expression": f"6 * {number + 6}"}, "t1", str(6 * (number + 6)))
    asked = (Message("user", prompt),)
    calls = [
        call(messages=asked, tool_calls=(tool,)),
        call(406, 18, messages=answered(asked, tool), text=f"That is {tool.result}."),
    ]
    return trial(case, calls, prompt, number)


def refund_trial(number=1, broken=False, case="quotes the refund policy"):
    """A rejected attempt, a subagent whose search finds nothing when `broken`, and a judge."""
    prompt, question = "Can I get my money back after three weeks?", "What is the refund policy?"
    hits = [] if broken else [{"file": "billing.md", "text": POLICY}]
    search = ToolCall("search", {"query": "refund policy", "limit": 3}, "s1", json.dumps({"hits": hits}))
    research = ToolCall("research", {"question": question}, "r1", "I found no refund policy." if broken else POLICY)
    reply = "Sorry, we do not offer refunds." if broken else "Yes. You can ask for a refund within 30 days."
    asked, task = (Message("user", prompt),), (Message("user", question),)
    first = call(messages=asked, tool_calls=(research,), text=f"Let me look that up{'.' * number}")
    inner = {"agent": "subagent", "parent_id": first.id, "parent_tool_call_id": "r1", "system": "Search, then answer."}
    last = call(520, 31, cached=312, messages=answered(asked, research), text=reply)
    calls = [
        Call(model=first.model, messages=asked, rejected=True, status=429, error="rate_limit_error", seconds=0.12),
        first,
        call(697, 57, messages=task, tool_calls=(search,), **inner),
        call(790 if broken else 1140, 64, cached=640, messages=answered(task, search), text=research.result, **inner),
        last,
        call(
            240, 38, agent="judge", role="judge", model="claude-sonnet-4-5", text=json.dumps({"grounded": not broken})
        ),
    ]
    complaints = (Complaint('the reply does not contain "30 days"', last.id),) if broken else ()
    return trial(case, calls, prompt, number, complaints)


def eval_run():
    outage = trial("greets", [], "Hello!", complaints=(Complaint("the provider answered 529"),), verdict="error")
    flaky = "explains a late refund"
    cases = (
        CaseResult(
            name="uses the calculator for arithmetic",
            verdict="pass",
            trials=(sum_trial(),),
            tags=("maths",),
            before=Before(10, 10, Decimal("0.001043")),
        ),
        CaseResult(name="greets", verdict="error", trials=(outage,)),
        CaseResult(
            name=flaky,
            verdict="pass",
            trials=tuple(refund_trial(number, number == 2, flaky) for number in range(1, 6)),
            explanation="passed 8/10 before, 4/5 now: within luck",
            before=Before(8, 10),
        ),
        CaseResult(
            name="quotes the refund policy",
            verdict="fail",
            trials=tuple(refund_trial(number, broken=number != 3) for number in range(1, 9)),
            tags=("billing",),
            explanation="passed 10/10 before, 1/8 now: not luck",
            diagnosis=(
                "the system prompt of subagent changed:\n-Search until you find it.\n+Search, then answer.",
                "step 2 (subagent): search returned no hits",
            ),
            before=Before(10, 10, Decimal("0.0042")),
        ),
        CaseResult(name="never started", verdict="error", explanation="not run"),
    )
    return Run(
        id="5eed0001",
        suite="evals/support.yaml",
        verdict="fail",
        cases=cases,
        other_calls=Trace([call(attribution="none", messages=(Message("user", "Warm up."),), text="Ready.")]),
        notes=("1 case left the baseline: answers in French",),
        started_at=NOON,
        seconds=41.3,
    )


def history_of(run, length=12):
    def summary(age):
        return RunSummary(
            id=f"5eed{age + 1:04x}",
            kind="eval",
            suite=run.suite,
            verdict="pass" if age else "fail",
            started_at=NOON - age * 86_400,
            cases=5,
            cases_passed=5,
            passes=14 - age % 3 if age else 6,
            failures=age % 3 if age else 8,
            cost=Cost(Decimal(20 + age % 5 * 2) / 1000) if age else run.cost,
        )

    return [summary(age) for age in range(length)]


def run_of(*trials, **case):
    return Run(verdict="fail", cases=(CaseResult(**{"name": "a", "verdict": "fail", "trials": trials} | case),))


def long_trial(length, number=1, result_at=lambda step: f"Page {step}.", tool_at=lambda step: "read_page"):
    """An agent at work, whose calls differ in height on the page."""
    calls, history = [], (Message("user", "Read the handbook."),)
    for step in range(1, length + 1):
        tool = ToolCall(tool_at(step), {"page": step}, f"t{step}", result_at(step))
        words = "\n".join(["Still reading."] * (step % 7))
        calls.append(call(300 + 90 * step, messages=history, tool_calls=(tool,), text=words))
        history = answered(history, tool)
    return trial("a", [*calls, call(400 + 90 * length, messages=history, text="Done.")], "Read the handbook.", number)


def session(calls, turns=(), kind="trace"):
    only = Trial(case=kind, verdict="pass", turns=tuple(turns), trace=in_sequence(calls))
    case = CaseResult(name=kind, verdict="pass", trials=(only,))
    suite = "node agent.js" if kind == "trace" else "taximeter.demo:agent"
    return Run(id="c0ffee00", kind=kind, suite=suite, verdict="pass", cases=(case,), started_at=NOON)


def chat_run(length, compact_every=None):
    """Each turn resends the history, which grows by 200 tokens; compaction takes it back to 600."""
    calls, turns, history, tokens, cached = [], [], (), 400, 0
    for turn in range(1, length + 1):
        if compact_every and turn % compact_every == 0:
            calls.append(call(tokens, 180, agent="compactor", turn=turn, messages=history, text=f"Summary {turn}."))
            history, tokens, cached = (Message("user", f"Summary {turn}."),), 600, 0
        prompt, reply = f"What changed in release {turn}?", f"Release {turn} made exports faster and fixed sign-in."
        history = (*history, Message("user", prompt))
        calls.append(call(tokens, 60, cached, turn=turn, messages=history, text=reply))
        turns.append(TurnLog(prompt, reply))
        history, tokens, cached = (*history, Message("assistant", reply)), tokens + 200, tokens
    return session(calls, turns, "chat")


def large_run(cases, trials):
    def case(index):
        name, broken = f"case {index}", index % 10 == 0
        made = tuple(refund_trial(number, broken, name) for number in range(1, trials + 1))
        return CaseResult(name=name, verdict="fail" if broken else "pass", trials=made)

    return Run(suite="large.yaml", verdict="fail", cases=tuple(map(case, range(cases))), started_at=NOON)


def store(run, keep_text=True):
    """Tells the store about a run as `OpenRun` would."""

    def refuse(warning):
        raise AssertionError(warning)

    sink = StoreSink(keep_text=keep_text, warn=refuse)
    sink.run_started(replace(run, cases=(), other_calls=Trace()), {case.name: "" for case in run.cases})
    for each in run.other_calls:
        sink.call_finished(None, each, None)
    for case in run.cases:
        for made in case.trials:
            for each in made.trace:
                sink.call_finished(TrialId(case.name, made.number), each, None)
            sink.trial_finished(made)
        sink.case_finished(case)
    sink.run_finished(run)
