import pytest
from support.wire_forms import conversed, generated
from support.wire_samples import chunk, completion, message, read, sse

from taximeter.wire.requests import read_request
from taximeter.wire.responses import ResponseReader

SAID = '<think>Maybe 42? No.</think>\n\n{"sum": 41}'
TEXTS = [
    (SAID, '{"sum": 41}', "Maybe 42? No."),
    ("\n<thinking> A </thinking> <thought>B</thought>C", "C", "A\n\nB"),
    ("<think>\n\n</think>\n\nYes", "Yes", ""),
    ("<think>It was cut", "", "It was cut"),
    ("Write <think>x</think> to think", "Write <think>x</think> to think", ""),
    ("End it with </think> or `</think>`", "End it with </think> or `</think>`", ""),
    (" <thead> is HTML", " <thead> is HTML", ""),
]


@pytest.mark.parametrize(("said", "reply", "reasoning"), [*TEXTS, ("Maybe 42?\n</think>\n\n41", "41", "Maybe 42?")])
def test_thinking_at_the_start_of_a_reply_is_reasoning(said, reply, reasoning):
    parsed = read("chat", completion(content=said))
    assert (parsed.message.text, parsed.reasoning) == (reply, reasoning)


@pytest.mark.parametrize(("said", "reply"), [text[:2] for text in TEXTS])
@pytest.mark.parametrize("size", [1, 5, 99])
def test_a_stream_does_not_show_it(said, reply, size):
    reader = ResponseReader("chat", 200, "text/event-stream")
    shown = "".join(reader.feed(sse(chunk(content=said[at : at + size]))) for at in range(0, len(said), size))
    assert shown == reader.finish().message.text == reply


def test_it_is_so_on_every_api():
    bodies = {
        "messages": message({}, content=[{"type": "text", "text": SAID}]),
        "responses": {"output": [{"content": SAID}]},
        "gemini": generated({"text": SAID}),
        "converse": conversed({"text": SAID}),
        "ollama": {"message": {"content": SAID}, "done": True},
        "cohere": {"message": {"content": [{"type": "text", "text": SAID}]}},
    }
    assert {read(api, body).message.text for api, body in bodies.items()} == {'{"sum": 41}'}


def test_the_turn_goes_back_as_it_came_and_reads_as_it_did():
    parsed = read("chat", completion(content=SAID))
    assert parsed.native["content"] == SAID
    assert read_request("chat", {"messages": [parsed.native]}).messages == (parsed.message,)
    assert read_request("chat", {"messages": [{"role": "user", "content": SAID}]}).messages[0].text == SAID
