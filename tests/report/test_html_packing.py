import base64
import hashlib
import json
import re
from dataclasses import replace
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from viewer.runs import call, chat_run, eval_run, session

from taximeter.errors import UsageError
from taximeter.records import Attachment, Call, Complaint, DeferredTrace, Message, ToolCall, TurnLog
from taximeter.report.html.packing import pack_run
from taximeter.report.html.page import write_html
from taximeter.report.html.pools import as_edit


@pytest.fixture
def written(tmp_path):
    def write(run):
        write_html(run, tmp_path / "run.html")
        return (tmp_path / "run.html").read_text(encoding="utf-8")

    return write


def with_trial(run, **changes):
    case = run.cases[0]
    return replace(run, cases=(replace(case, trials=(replace(case.trials[0], **changes),)),))


def packed_size(run):
    return len(json.dumps(pack_run(run)))


def test_an_image_that_200_calls_resend_is_written_once(written):
    image = Attachment("image/png", "QUJD" * 1_000_000)
    calls = [call(messages=(Message("user", f"Look {n}", attachments=(image,)),)) for n in range(200)]
    assert 4_000_000 < len(written(session(calls))) < 4_300_000


def test_a_chat_grows_in_step_with_its_turns():
    assert packed_size(chat_run(500)) < 4.2 * packed_size(chat_run(125))


@pytest.mark.parametrize(
    "request_at",
    [
        lambda history, n: (Message("system", f"It is {n} o'clock."), *history[: 2 * n]),
        lambda history, n: history[n : 2 * n],
    ],
    ids=["a first message that changes", "a window that slides"],
)
def test_a_history_that_is_edited_as_it_grows_stays_linear(request_at):
    history = tuple(Message("user", f"note {n}") if n % 2 else Message("assistant", "ok") for n in range(400))
    short, long = (session([call(messages=request_at(history, n)) for n in range(turns)]) for turns in (50, 200))
    assert packed_size(long) < 4.2 * packed_size(short)


@given(st.lists(st.integers(0, 4)), st.lists(st.integers(0, 6)))
def test_an_edit_gives_back_the_messages(earlier, now):
    pieces = as_edit(earlier, now)
    parts = (earlier[piece[0] : sum(piece)] if isinstance(piece, tuple) else [piece] for piece in pieces)
    assert [item for part in parts for item in part] == now


def test_the_rows_of_the_bill_add_up_to_its_total_as_written():
    bill = pack_run(session([Call(agent=name, model=name, cost=Decimal("0.0000014")) for name in "abc"]))["bill"]
    for rows in (bill["agents"], bill["models"]):
        assert [row["amount"] for row in rows] == ["$0.0000014"] * 3
    assert bill["total"]["amount"] == "$0.0000042"


def test_the_bill_is_the_runs_with_judges_and_calls_outside_trials():
    run = eval_run()
    bill = pack_run(run)["bill"]
    by_agent = {row["name"]: Decimal(row["amount"][1:]) for row in bill["agents"]}
    assert by_agent == {agent: cost.dollars for agent, cost in run.cost_by_agent().items()}
    assert (bill["cost"], bill["total"]["calls"]) == (str(run.cost), run.cost.calls)


def test_a_stored_trace_is_fetched_once():
    fetches, trace = [], session([call()]).trials[0].trace
    pack_run(with_trial(session([]), trace=DeferredTrace(lambda: fetches.append(1) or trace, trace.cost)))
    assert fetches == [1]


def test_arguments_that_json_cannot_hold_are_still_shown():
    deep = []
    for _ in range(20_000):
        deep = [deep]
    tools = (ToolCall("odd", {(1, 2): 3}), ToolCall("deep", deep))
    texts = pack_run(session([call(tool_calls=tools, messages=(Message("assistant", tool_calls=tools),))]))["texts"]
    assert "{(1, 2): 3}" in texts
    assert any(text.startswith("[[[") for text in texts)


def test_no_key_is_written(written):
    key = "sk-ant-api03-" + "a1B2" * 8
    tool = ToolCall("fetch", {"token": key}, result=key)
    link = Attachment("image/png", f"https://example.test/a.png?key={key}", inline=False)
    leaky = call(model=key, error=key, system=key, tool_calls=(tool,), messages=(Message("user", attachments=(link,)),))
    run = with_trial(session([leaky], [TurnLog(key, key)]), complaints=(Complaint(key),), traceback=key)
    case = replace(run.cases[0], name=key, tags=(key,), explanation=key, diagnosis=(key,))
    page = written(replace(run, suite=f"agent --key {key}", notes=(key,), cases=(case,)))
    assert key not in page
    assert "agent --key [redacted]" in page


def test_text_cannot_end_the_element_that_holds_it(written):
    page = written(session([call(text="</script><!-- \ud83d")]))
    data = re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.S)[1]
    assert "<" not in data
    assert "</script><!-- \ufffd" in json.loads(data)["texts"]


def test_the_policy_allows_the_pages_own_script_and_style_alone(written):
    page = written(eval_run())
    policy = re.search(r'Content-Security-Policy" content="(.*?)"', page)[1]
    for directive, element in (("script-src", '<script type="module">(.*?)</script>'), ("style-src", "<style>(.*?)</")):
        digest = base64.b64encode(hashlib.sha256(re.search(element, page, re.S)[1].encode()).digest()).decode()
        assert f"{directive} 'sha256-{digest}';" in policy
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy


def test_a_folder_is_refused_as_the_output(tmp_path):
    with pytest.raises(UsageError, match="it is a folder"):
        write_html(eval_run(), tmp_path)
