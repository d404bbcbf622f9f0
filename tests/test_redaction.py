import json

import pytest

from taximeter import redaction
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


@pytest.mark.parametrize(
    "key", ["ASIA" + "B" * 16, "ya29.a0Af" + "x-1" * 10, "ABSK" + "QmVk" * 12 + "==", "bedrock-api-key-" + "YmVk" * 12]
)
def test_the_clouds_keys_are_known_by_their_shapes(key):
    assert redact(f"use {key}, please") == "use [redacted], please"


def test_a_private_key_is_cut_out_of_a_service_account():
    account = json.dumps({"private_key": f"-----BEGIN PRIVATE KEY-----\n{'MIIE' * 16}\n-----END PRIVATE KEY-----\n"})
    assert "MIIE" not in redact(account) and json.loads(redact(account))


def test_no_number_of_tokens_makes_a_secret_be_forgotten(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", redaction._Secrets())
    monkeypatch.setenv("DB_PASSWORD", "correct-horse-9")
    monkeypatch.setenv("DATABASE_URL", "postgres://shop:staple42battery@db/shop")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bedrock-token-77")
    redaction.learn_environment()
    for number in range(300):
        learn_request("http://127.0.0.1", {"authorization": f"Bearer rotating.{number:012}.token"})
    text = "correct-horse-9 staple42battery bedrock-token-77 rotating.000000000000.token\nrotating.000000000099.token"
    assert redact(json.dumps(text)) == json.dumps("[redacted] " * 3 + "[redacted]\n[redacted]")


def test_signatures_are_cut_out_where_they_stand_and_not_remembered(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", redaction._Secrets())
    signature, url = "ab12" * 16, "http://127.0.0.1/file?sv=2024&sig=c2lnbmF0dXJl1"
    header = f"AWS4-HMAC-SHA256 Credential=KEYID12345/20260101/eu/bedrock/aws4_request, Signature={signature}"
    learn_request(url, {"authorization": header, "x-amz-security-token": "session-token-123"})
    assert signature not in redact(header) and "KEYID12345" not in redact(header)
    assert redaction.redact_url(url).endswith("?sv=2024&sig=[redacted]")
    assert redact(f"{signature} c2lnbmF0dXJl1 session-token-123") == f"{signature} c2lnbmF0dXJl1 [redacted]"
