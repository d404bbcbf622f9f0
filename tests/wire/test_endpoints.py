import subprocess
import sys

import pytest

from taximeter.wire.endpoints import classify, could_be_a_call, model_in_url
from taximeter.wire.hosts import is_provider_host
from taximeter.wire.shapes import Endpoint

FREE, UNREAD = Endpoint(None, billable=False), Endpoint(None)
CHAT = {"model": "m", "messages": []}
INPUT = {"model": "m", "input": "Hi"}
CLOUD = {"anthropic_version": "v", "messages": []}
LOCAL = "http://127.0.0.1:8000"
OPENAI = "https://api.openai.com/v1"
AZURE = "https://acme.openai.azure.com/openai/deployments/prod/chat/completions?api-version=1"
VERTEX = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/anthropic/models"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0"


def unread_body():
    raise AssertionError("the body was parsed")


@pytest.mark.parametrize(
    ("url", "body", "expected"),
    [
        ("https://api.anthropic.com/v1/messages?beta=true", None, Endpoint("messages")),
        (f"{LOCAL}/any/prefix/messages/", CHAT, Endpoint("messages")),
        (f"{LOCAL}/v1/chat/completions#stream", {"messages": []}, Endpoint("chat")),
        (f"{LOCAL}/responses", INPUT, Endpoint("responses")),
        (f"{LOCAL}/v1/responses/compact", INPUT, Endpoint("responses", compacts=True)),
        (AZURE, {"messages": []}, Endpoint("chat")),
        (f"{VERTEX}/claude-haiku-4-5:streamRawPredict", CLOUD, Endpoint("messages")),
        (f"{BEDROCK}/invoke", CLOUD, Endpoint("messages")),
        (f"{BEDROCK}/invoke", {"inputText": "Hi"}, UNREAD),
        (f"{BEDROCK}/invoke-with-response-stream", CLOUD, Endpoint("messages")),
        (f"{BEDROCK}/invoke-with-response-stream", {"prompt": "Hi"}, UNREAD),
        (f"{BEDROCK}/converse", {}, Endpoint("converse")),
        (f"{LOCAL}/v1beta/models/gemini-2.5-pro:generateContent", {}, Endpoint("gemini")),
        (f"{LOCAL}/v1/embeddings", INPUT, Endpoint("embeddings")),
        (f"{LOCAL}/api/chat", CHAT, Endpoint("ollama")),
        (f"{LOCAL}/api/generate", {"model": "m", "prompt": "Hi"}, Endpoint("ollama")),
        (f"{LOCAL}/api/chat", {"model": "m", "messages": [{"role": "user", "parts": []}]}, UNREAD),
        (f"{LOCAL}/api/chat", {"messages": []}, None),
        (f"{LOCAL}/api/embed", INPUT, Endpoint("embeddings")),
        (f"{LOCAL}/v2/chat", CHAT, Endpoint("cohere")),
        (f"{LOCAL}/v1/chat", {"model": "m", "message": "Hi"}, UNREAD),
        (f"{LOCAL}/v2/rerank", {"model": "m"}, Endpoint("rerank")),
        (f"{LOCAL}/model/cohere.rerank-v3-5:0/invoke", {}, Endpoint("rerank")),
        (f"{LOCAL}/openai/deployments/prod/embeddings", {"input": "Hi"}, Endpoint("embeddings")),
        (f"{VERTEX}/imagen-4:predict", {"instances": []}, UNREAD),
        ("https://video.example/embed", {"url": "x"}, None),
        *((f"{OPENAI}/{path}", None, UNREAD) for path in ("audio/speech", "completions", "batches", "threads/t/runs")),
        (f"{OPENAI}/not_invented_yet", None, UNREAD),
        *((f"{OPENAI}/{path}", CHAT, FREE) for path in ("responses/input_tokens", "moderations", "traces/ingest")),
        *((f"{OPENAI}/{path}", {}, FREE) for path in ("files", "threads/t/messages", "responses/r/cancel")),
        ("https://api.anthropic.com/v1/messages/count_tokens", CHAT, FREE),
        (f"{VERTEX}/count-tokens:rawPredict", CLOUD, FREE),
        ("https://chat.example/channels/1/messages", {"content": "Hi"}, None),
        ("https://chat.example/v1/messages", {"messages": []}, None),
        ("https://survey.example/responses", {"model": "T", "answers": []}, None),
        ("https://photos.example/images/upload", None, None),
        ("https://api.openai.com.example/v1/files", None, None),
        ("http://[broken/x", None, None),
    ],
)
def test_a_post_is_told_by_the_end_of_its_path_and_its_body(url, body, expected):
    assert classify("POST", url, {}, lambda: body) == expected


@pytest.mark.parametrize("agent", ["OpenAI/Python 3.1", "AsyncAnthropic/Python 2.0", "OpenAI/JS 6.0"])
def test_an_official_sdk_makes_any_host_a_provider(agent):
    assert classify("GET", f"{LOCAL}/v1/models", {"user-agent": agent}, unread_body) == FREE
    assert classify("POST", f"{LOCAL}/v1/audio/transcriptions", {"user-agent": agent}, unread_body) == UNREAD


def test_other_traffic_is_not_even_parsed():
    assert classify("POST", "https://shop.example/orders", {}, unread_body) is None
    assert classify("GET", "https://shop.example/messages", {}, unread_body) is None


def test_anthropics_header_marks_messages_without_v1():
    assert classify("POST", f"{LOCAL}/messages", {"anthropic-version": "1"}, unread_body) == Endpoint("messages")


def test_a_request_whose_body_is_not_seen_is_told_by_its_path():
    for path in ("/chat/completions", "/responses", "/messages", "/api/chat", "/v2/embed", "/model/m/invoke"):
        assert could_be_a_call("POST", LOCAL + path, {}), path
    assert not could_be_a_call("POST", f"{LOCAL}/orders", {})
    assert not could_be_a_call("GET", f"{LOCAL}/messages", {})


def test_a_providers_host_is_known_by_its_name():
    for host in ("API.OpenAI.com.", "aiplatform.eu.rep.googleapis.com", "bedrock-runtime-fips.us-east-1.amazonaws.com"):
        assert is_provider_host(host), host
    assert is_provider_host("[::1]", 11434)
    assert not any(map(is_provider_host, ("localhost", "storage.googleapis.com", "s3.us-east-1.amazonaws.com")))


def test_the_model_is_found_in_a_cloud_url():
    assert model_in_url(AZURE) == "prod"
    assert model_in_url(f"{VERTEX}/claude-haiku-4-5@20251001:rawPredict") == "claude-haiku-4-5@20251001"
    assert model_in_url(f"{BEDROCK}/invoke") == "us.anthropic.claude-haiku-4-5-20251001-v1:0"
    assert model_in_url(f"{OPENAI}/responses") == ""


def test_the_price_table_is_not_imported_until_a_listed_price_is_needed():
    code = """
import sys
from taximeter.wire import edits, endpoints, prices, responses
endpoints.classify("POST", "https://api.openai.com/v1/responses", {}, dict)
pricer = prices.Pricer({"mine": {"input": 1, "output": 2}})
assert pricer.can_price(url="http://127.0.0.1:1/v1", api="chat", requested_model="qwen", provider="local")
assert pricer.can_price(url="", api="messages", requested_model="scripted", provider="scripted")
print("genai_prices" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
