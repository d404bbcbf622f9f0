"""Runs of a support agent, with everything that a page can show: checks, a simulated user, changed results."""

import json
from dataclasses import replace
from decimal import Decimal

from viewer.runs import NOON, answered, call, in_sequence, refund_trial, session, sum_trial

from taximeter.records import (
    AuditFinding,
    Call,
    CaseResult,
    CheckResult,
    Complaint,
    Message,
    Run,
    ToolCall,
    ToolSpec,
    Trial,
    TurnLog,
)

SYSTEM = "You are the support agent of Nimbus Labs. Follow the refund policy to the letter. " * 220
TOOLS = tuple(ToolSpec(name, f"Use it to {name}. " * 40) for name in ("find_order", "track_shipment", "refund"))
ORDER = {"id": "A-200", "city": "Zürich", "items": [{"sku": f"LAMP-{n}", "price": 40 + n} for n in range(60)]}
REPLY = """I found **order A-200**, and have refunded it.

| Item | Refund |
|---|--:|
| Desk lamp | $40.00 |
| Shipping | $4.90 |

1. The money is back in *3 to 5 days*.
2. Print the [return label](https://example.test/label), and quote `RMA-7`."""


def support_trial(case, number=1, refunds=True):
    prompts = ("My lamp came broken. I want my money back.", "It is order A-200.")
    replies = ("I am sorry about that. What is the order number?", REPLY if refunds else "I cannot find that parcel.")
    found = ToolCall("find_order", {"order": "A-200"}, "t1", json.dumps(ORDER))
    tracked = ToolCall("track_shipment", {"order": "A-200"}, "t2", "503 Service Unavailable", True)
    tracked = replace(tracked, original_result='{"status": "delivered"}')
    searched = ToolCall("web_search", {"query": "lamp recall"}, "w1", "No recall is known.", by_provider=True)
    first = (Message("user", prompts[0]),)
    second = (*first, Message("assistant", replies[0]), Message("user", prompts[1]))
    third = answered(second, found)

    def agent(tokens, history, **fields):
        return call(tokens, messages=history, system=SYSTEM, offered_tools=TOOLS, **fields)

    def aside(role, text, turn):
        return call(260, 20, agent=role, role=role, text=text, turn=turn, messages=first, offered_tools=())

    last = agent(6500, answered(third, tracked), text=replies[1], turn=2)
    calls = [
        aside("user", prompts[0], 1),
        agent(5200, first, text=replies[0]),
        aside("user", prompts[1], 1),  # as in a real run, the turn that it opens has not begun
        Call(api="embeddings", model="text-embedding-3-small", input_tokens=500, cost=Decimal("0.00001"), turn=2),
        agent(5240, second, tool_calls=(found,), turn=2),
        agent(6440, third, tool_calls=(tracked,), provider_tool_calls=(searched,), turn=2),
        last,
        aside("user", "That is all, thanks.", 2),
        aside("judge", json.dumps({"verdict": "pass" if refunds else "fail"}), 2),
    ]
    verdict = "pass" if refunds else "fail"
    reason = "refund was called once" if refunds else "refund was never called; the agent gave up after one 503"
    return Trial(
        case=case,
        number=number,
        verdict=verdict,
        turns=tuple(map(TurnLog, prompts, replies)),
        complaints=() if refunds else (Complaint(reason, last.id),),
        checks=(
            CheckResult("tool_call: find_order", 2, "pass", "find_order was called once"),
            CheckResult("tool_call: refund", None, verdict, reason),
            CheckResult(
                "judge: It is polite", None, "fail" if number == 4 and not refunds else "pass", "See the reply."
            ),
        ),
        ended_by="user",
        notes=("The user left: “That is all, thanks.”",),
        trace=in_sequence(calls),
        seconds=7.4,
    )


def support_run():
    def case(name, outcomes, tags):
        trials = tuple(support_trial(name, number, good) for number, good in enumerate(outcomes, 1))
        return CaseResult(name=name, verdict="pass" if all(outcomes) else "fail", trials=trials, tags=tags)

    cases = (
        case("refunds a damaged order", [True, False, True, False], ("refunds", "orders")),
        case("refunds a late order", [True, True], ("refunds",)),
        case("finds an order", [True], ()),
    )
    return Run(id="5eed0002", suite="support.yaml", verdict="fail", cases=cases, started_at=NOON, seconds=19.0)


def audit_run():
    def tried(sabotage, outcome, made, **fields):
        name = f"[{sabotage}] {made.case}"
        case = CaseResult(name=name, verdict=made.verdict, trials=(replace(made, case=name),))
        return case, AuditFinding(sabotage=sabotage, outcome=outcome, cases=((name, outcome),), **fields)

    crashed = replace(sum_trial(), verdict="fail", complaints=(Complaint("the agent raised KeyError", crash=True),))
    pairs = [
        tried("hide 'search'", "unnoticed", refund_trial(), advice=("Add this check:", "- tool_call: search")),
        tried("empty 'research'", "undecided", replace(refund_trial(), verdict="error")),
        tried("hide 'calculator'", "noticed", crashed, crashed=True),
        tried("drop the system prompt", "noticed", refund_trial(broken=True)),
    ]
    cases, findings = zip(*pairs, strict=True)
    missed = CaseResult(name="[empty 'research'] sums", verdict="pass", trials=(sum_trial(),))
    undecided = replace(findings[1], cases=(*findings[1].cases, (missed.name, "not_applied")))
    findings = (findings[0], undecided, *findings[2:])
    notes = ("not auditable: 'greets'",)
    return Run(kind="audit", suite="s.yaml", verdict="fail", cases=(*cases, missed), findings=findings, notes=notes)


def imported_run():
    asked = (Message("user", "Where is my parcel?"),)
    wordless = call(system="", offered_tools=(), gaps=("request", "reply"), tool_calls=(ToolCall("track"),))
    traces = {"trace 7f3a": [call(messages=asked, text="It arrives on **Monday**.")], "trace 91bc": [wordless]}
    cases = (
        CaseResult(name=name, verdict="error", trials=(replace(session(calls).trials[0], case=name, verdict="error"),))
        for name, calls in traces.items()
    )
    return Run(kind="import", suite="spans.json", cases=tuple(cases), started_at=NOON)


def measured_run():
    run = support_run()
    return replace(run, verdict="pass", cases=tuple(replace(case, verdict="pass", measured=True) for case in run.cases))
