import json

import pytest

from taximeter.redaction import learn_request, redact


@pytest.mark.parametrize(
    "key", ["sk-ant-api03-abcDEF123", "sk-proj-" + "aB3" * 10, "gsk_" + "x1" * 15, "AIza" + "y" * 35, "AKIA" + "A" * 16]
)
def test_a_key_of_a_known_shape_is_redacted_unasked(key):
    assert redact(f'{{"text": "key:\\n{key}."}}') == '{"text": "key:\\n[redacted]."}'


@pytest.mark.parametrize(
    "text", ["a task-management-system-for-teams-2024", "sk-learn-is-a-library-for-learning", "ollama"]
)
def test_ordinary_text_and_dummy_keys_are_left_alone(text):
    learn_request("http://127.0.0.1/v1", {"authorization": "Bearer ollama"})
    assert redact(text) == text


def test_a_key_is_found_where_json_has_escaped_it():
    learn_request("http://127.0.0.1", {"x-api-key": 'pa"ss\\word99'})
    assert redact(json.dumps('pa"ss\\word99')) == '"[redacted]"'


def test_keys_are_learnt_from_headers_and_urls():
    learn_request("http://me:hunter2hunter2@127.0.0.1/?key=inquery12345&v=2024-10-21", {"api-key": "inheader12345"})
    assert (
        redact("hunter2hunter2 inquery12345 inheader12345 2024-10-21") == "[redacted] [redacted] [redacted] 2024-10-21"
    )
