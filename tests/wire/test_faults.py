import json

import pytest
from support.wire_samples import read

from taximeter.wire.faults import read_fault
from taximeter.wire.shapes import Fault


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (401, {"message": "invalid x-api-key"}, "credentials"),
        (403, {"message": "Forbidden"}, "credentials"),
        (400, {"message": "API key not valid. Please pass a valid API key."}, "credentials"),
        (402, {"message": "Pay"}, "quota"),
        (429, {"message": "You exceeded your current quota", "code": "insufficient_quota"}, "quota"),
        (400, {"message": "Your credit balance is too low to access the API."}, "quota"),
        (429, {"message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED"}, "transient"),
        (404, {"message": "model: claude-nope", "type": "not_found_error"}, "unknown_model"),
        (404, {"message": "The model `nope` does not exist or you do not have access to it."}, "unknown_model"),
        (404, {"message": "model 'nope' not found, try pulling it first"}, "unknown_model"),
        (400, {"message": "Invalid model: nope"}, "unknown_model"),
        (400, {"message": "No.", "code": "model_not_found"}, "unknown_model"),
        (400, {"message": "'system' is not supported with this model."}, "request"),
        (400, {"message": "The model called a tool that does not exist"}, "request"),
        (404, {"message": "Previous response not found"}, "request"),
        *((status, {"message": "Later"}, "transient") for status in (408, 409, 429, 500, 503, 529)),
    ],
)
def test_an_error_status_has_its_kind_and_the_providers_words(status, error, kind):
    parsed = read("chat", {"error": error}, status)
    assert (parsed.fault, parsed.usage) == (Fault(kind, error["message"]), None)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "HTTP 502"),
        (b"<h1>Bad\n  Gateway</h1>", "<h1>Bad Gateway</h1>"),
        (json.dumps([{"error": {"message": "Listed"}}]).encode(), "Listed"),
        (b'{"error": "Plain"}', "Plain"),
        (b'{"detail": "Detailed"}', "Detailed"),
        (b'{"error": {"message": "Upstream", "metadata": {"raw": "why"}}}', "Upstream: why"),
    ],
)
def test_any_form_of_error_body_gives_a_message(body, message):
    assert read_fault(502, body) == Fault("transient", message)


def test_a_long_error_page_is_shortened():
    assert len(read_fault(500, b"x" * 100_000).message) == 2000


def test_an_error_event_states_its_own_status_or_is_the_servers():
    assert read("chat", b'event: error\ndata: {"message": "Bad", "status_code": 400}\n\n').fault.kind == "request"
    assert read("chat", b"event: error\ndata: it broke\n\n").fault == Fault("transient", "it broke")
