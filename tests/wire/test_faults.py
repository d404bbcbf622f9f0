import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.wire_samples import read

from taximeter.wire.error_codes import KIND_OF_CODE, STATUS_OF_TYPE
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


def fault(status, error, **headers):
    return read_fault(status, json.dumps({"error": error}).encode(), headers)


def test_every_code_in_the_sdks_error_types_has_a_meaning():
    """The sources are read, since importing these types takes seconds."""
    anthropic, openai = (Path(find_spec(name).origin).parent / "types" for name in ("anthropic", "openai"))
    files = [
        *anthropic.glob("shared/*error*.py"),
        *openai.glob("shared/*error*.py"),
        openai / "responses/response_error.py",
    ]
    literals = re.compile(r"\b(?:code|error_code|type|TypeAlias)\b[:=] ?(?:Union\[)?Literal\[(.*?)\]", re.DOTALL)
    sources = "".join(file.read_text().replace("TypeAlias =", "TypeAlias:") for file in files)
    codes = set(re.findall(r'"(\w+)"', "".join(literals.findall(sources)))) - {"error"}
    assert {"overloaded_error", "enforced_spend_limit_reached", "invalid_grant", "bio_policy"} <= codes
    assert codes - {*KIND_OF_CODE, *STATUS_OF_TYPE} == set()


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}, "quota"),
        (429, {"type": "rate_limit_error", "details": {"error_code": "ramp_limit_exceeded"}}, "transient"),
        (400, {"details": {"error_code": "organization_on_hold"}}, "credentials"),
        (403, {"details": {"error_code": "organization_url_fetch_disabled"}}, "request"),
        (429, {"details": [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]}, "quota"),
        (403, {"message": "Provider returned error", "metadata": {"provider_name": "Acme"}}, "request"),
        (403, {"message": "Your input was flagged"}, "request"),
        (403, {"code": "misalignment_policy_violation"}, "request"),
        (403, {"message": "Key limit exceeded"}, "quota"),
    ],
)
def test_a_code_or_a_detail_decides_before_the_status(status, error, kind):
    assert fault(status, error).kind == kind


def test_bedrock_gives_an_errors_type_in_a_header():
    assert fault(424, "No", **{"x-amzn-errortype": "ModelErrorException:http://internal/"}).kind == "transient"


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ({"message": "Please retry in 5s.", "details": [{"@type": "RetryInfo", "retryDelay": "38s"}]}, 38),
        ({"message": "Please try again in 1m2.5s. Visit"}, 62.5),
        ({"message": "Please try again in 250ms."}, 0.25),
        ({"message": "Please retry after 6 seconds."}, 6),
        ({"metadata": {"retry_after_seconds": 9}}, 9),
        ({"message": "Try again in a while."}, None),
    ],
)
def test_the_wait_is_read_from_the_body(error, seconds):
    assert fault(429, error).retry_after == seconds
