"""Every form of stream but the SSE of the first three APIs, which `test_streams.py` covers."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.wire_forms import CONVERSE_EVENTS, FORMS, GEMINI_EVENTS, array, converse_frames, frame, generated, lines
from support.wire_samples import each_spoiling, price, sse

from taximeter.wire.responses import ResponseReader
from taximeter.wire.shapes import Fault, Usage

each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
quickly = settings(max_examples=30, derandomize=True, deadline=None)


@each_form
def test_a_stream_gives_the_turn_and_its_tokens(form):
    parsed, shown, ended = form.read()
    assert (shown, parsed.message.text, parsed.reasoning, parsed.stop_reason) == ("Café ☕", shown, "Hmm.", "tool_use")
    assert [(call.name, call.arguments) for call in parsed.message.tool_calls] == [("add", {"a": 1})]
    assert (parsed.usage, parsed.unreported) == (Usage(input_tokens=312, output_tokens=47), ())
    assert ended and parsed.complete and parsed.fault is None


@each_form
@quickly
@given(data=st.data())
def test_any_chunking_reads_the_same(form, data):
    assert form.read(cuts=data.draw(st.lists(st.integers(0, len(form.body)), max_size=30))) == form.read()


@each_form
def test_a_byte_at_a_time_reads_the_same(form):
    assert form.read(cuts=range(len(form.body))) == form.read()


@each_form
@quickly
@given(data=st.data())
def test_damaged_bytes_never_raise_and_read_the_same_in_any_chunks(form, data):
    body = bytearray(form.body)
    for at, length, junk in data.draw(
        st.lists(st.tuples(st.integers(0, len(body)), st.integers(0, 40), st.binary(max_size=6)), max_size=4)
    ):
        body[at : at + length] = junk
    cuts = data.draw(st.lists(st.integers(0, len(body)), max_size=10))
    assert form.read(bytes(body), cuts) == form.read(bytes(body))


@each_form
def test_a_value_of_the_wrong_type_anywhere_never_raises(form):
    for index, event in enumerate(form.events):
        for wrong in list(each_spoiling(event))[::3]:
            parsed = form.read(form.encode(wrong, *form.events[index:][:2]))[0]
            assert isinstance(parsed.message.text, str) and (price(parsed).cost or 0) >= 0


@each_form
def test_a_stream_that_stops_before_its_last_event_is_incomplete(form):
    body = form.body
    for length in range(0, len(body) - 4, 23):
        parsed = form.read(body[:length], cut=True)[0]
        assert not parsed.complete and "Café ☕".startswith(parsed.message.text)


@each_form
@pytest.mark.parametrize("label", ["text/plain", "text/event-stream", "application/x-ndjson"])
def test_a_mislabelled_stream_is_read_for_what_it_is(form, label):
    if (form.encode, label) != (array, "application/x-ndjson"):
        assert form._replace(content_type=label, url="").read()[0] == form.read()[0]


def test_an_array_has_not_ended_until_its_bracket_which_a_recording_needs():
    form = FORMS["gemini-array"]
    assert not form.read(form.body[:-1])[2]


def test_a_frame_with_a_wrong_checksum_is_not_believed():
    form = FORMS["converse"]
    parsed = form.read(form.body.replace(b"Caf", b"Tea"))[0]
    assert (parsed.complete, parsed.message.text, parsed.usage.output_tokens) == (False, " ☕", 47)


@pytest.mark.parametrize("name", ["converse", "invoke"])
@pytest.mark.parametrize(
    ("failure", "kind"), [("throttlingException", "transient"), ("validationException", "request")]
)
def test_an_exception_in_an_event_stream_is_a_fault(name, failure, kind):
    form = FORMS[name]
    body = form.encode(*form.events[:2]) + frame({"message": "No."}, exception_type=failure, message_type="exception")
    assert form.read(body)[0].fault == Fault(kind, "No.")


def test_an_error_in_the_other_streams_is_a_fault():
    error = {"error": {"code": 503, "message": "Busy", "status": "UNAVAILABLE"}}
    bodies = [
        ("gemini-array", array(GEMINI_EVENTS[0], error)),
        ("gemini-sse", sse(GEMINI_EVENTS[0], error)),
        ("gemini-sse", sse(GEMINI_EVENTS[0]) + json.dumps(error, indent=1).encode()),
        ("ollama", lines(FORMS["ollama"].events[0], {"error": "Busy"})),
        ("cohere", sse({"type": "message-end", "delta": {"finish_reason": "ERROR", "error": "Busy"}})),
    ]
    assert [FORMS[name].read(body)[0].fault for name, body in bodies] == [Fault("transient", "Busy")] * 5


def test_a_converse_stream_whose_usage_never_comes_has_no_cost():
    parsed = FORMS["converse"].read(converse_frames(*CONVERSE_EVENTS[:-1]))[0]
    assert (parsed.stop_reason, price(parsed, requested="gpt-4o").cost) == ("tool_use", None)


def test_geminis_last_usage_counts_even_after_the_stop_reason():
    later = {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 5, "totalTokenCount": 14}}
    assert FORMS["gemini-sse"].read(sse(*GEMINI_EVENTS, later))[0].usage == Usage(input_tokens=9, output_tokens=5)


def test_a_gemini_stream_whose_final_usage_never_comes_has_no_cost():
    body = sse(generated({"text": "A"}), generated({"text": "B"}, usage={}, finishReason="STOP"))
    parsed = FORMS["gemini-sse"].read(body)[0]
    assert parsed.complete and price(parsed).cost is None


def test_geminis_streamed_arguments_are_put_together():
    def piece(path, **value):
        return {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}

    pieces = [
        {"name": "go", "willContinue": True},
        piece("$.to.city", stringValue="Pa"),
        piece("$.to.city", stringValue="ris"),
        piece("$.days[0]", numberValue=1),
        piece("$.days[1]", numberValue=2),
        {},
        {"name": "go", "args": {}},
    ]
    body = sse(*(generated({"functionCall": each}) for each in pieces), generated(finishReason="STOP"))
    calls = FORMS["gemini-sse"].read(body)[0].message.tool_calls
    assert [(call.id, call.arguments) for call in calls] == [
        ("go#1", {"to": {"city": "Paris"}, "days": [1, 2]}),
        ("go#2", {}),
    ]


def test_ollamas_generate_reads_like_its_chat():
    reader = ResponseReader("ollama", 200, "application/x-ndjson")
    assert (
        reader.feed(lines({"response": "A", "thinking": "T"}, {"response": "B", "done": True, "eval_count": 2})) == "AB"
    )
    parsed = reader.finish()
    assert (parsed.message.text, parsed.reasoning, parsed.stop_reason) == ("AB", "T", "end_turn")
    assert (parsed.token_counts()["input_tokens"], parsed.token_counts()["output_tokens"]) == (None, 2)
