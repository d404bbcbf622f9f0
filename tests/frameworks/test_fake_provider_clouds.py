"""The clients of Google, AWS, Ollama and Cohere check the fake provider's other APIs."""

import json
from decimal import Decimal

import anthropic
import httpx
import pytest
from support.provider import GEMINI_KEY, VERTEX_TOKEN, Failure, Reply

SONNET_4_5 = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
SUM = "What is 6 * 7?"
SCHEMA = {"type": "object", "properties": {"expression": {"type": "string"}}}
FUNCTION = {"type": "function", "function": {"name": "calculator", "description": "Adds.", "parameters": SCHEMA}}
BOTH = Reply("Let me see.", [("calculator", {"expression": "6 * 7"})], thinking="A sum.", thinking_tokens=7)


@pytest.fixture
def bedrock(provider):
    import botocore.session
    from botocore.config import Config

    provider.verify_signatures = True
    client = botocore.session.Session().create_client("bedrock-runtime", config=Config(retries={"max_attempts": 0}))
    yield client
    client.close()


@pytest.mark.parametrize("vertex", [False, True])
def test_gemini_runs_a_tool_loop_streamed_or_not(provider, vertex):
    from google import genai
    from google.oauth2.credentials import Credentials

    def calculator(expression: str) -> str:
        """Adds."""
        return f"{expression} = 42"

    where = {"vertexai": True, "project": "p", "location": "us-east5", "credentials": Credentials(VERTEX_TOKEN)}
    asking = {"model": "gemini-3.5-flash", "contents": SUM, "config": {"tools": [calculator]}}
    with genai.Client(**where if vertex else {}) as client:
        assert client.models.generate_content(**asking).text == "6 * 7 = 42"
        chunks = list(client.models.generate_content_stream(**asking))
        assert "".join(chunk.text or "" for chunk in chunks[1:]) == "6 * 7 = 42"
        assert chunks[-1].usage_metadata.total_token_count == 359
        assert provider.bill == 4 * Decimal("0.000891") * Decimal("1.1" if vertex else "1")
        [embedding] = client.models.embed_content(model="gemini-embedding-001", contents="Hi").embeddings
        assert embedding.values == [1.0, 0.0]
        provider.script(Failure(400, "No."))
        with pytest.raises(genai.errors.ClientError, match="INVALID_ARGUMENT"):
            client.models.generate_content(**asking)


def test_a_gemini_stream_is_an_array_unless_events_are_asked_for(provider):
    provider.script(BOTH)
    url = f"{provider.url}/v1beta/models/gemini-3.5-flash:streamGenerateContent?key={GEMINI_KEY}"
    *_, last = httpx.post(url, json={"contents": [{"parts": [{"text": SUM}]}]}).json()
    assert last["candidates"][0]["content"]["parts"][0]["functionCall"]["args"] == {"expression": "6 * 7"}
    assert (last["usageMetadata"]["candidatesTokenCount"], last["usageMetadata"]["thoughtsTokenCount"]) == (40, 7)


def test_converse_reads_the_same_streamed_or_not(provider, bedrock):
    provider.script(BOTH, BOTH, Reply("One two", error=Failure(429)))
    asking = {"modelId": SONNET_4_5, "messages": [{"role": "user", "content": [{"text": SUM}]}]}
    _, text, call = bedrock.converse(**asking)["output"]["message"]["content"]
    assert (text["text"], call["toolUse"]["input"]) == ("Let me see.", {"expression": "6 * 7"})
    events = list(bedrock.converse_stream(**asking)["stream"])
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    assert "".join(delta.get("text", "") for delta in deltas) == "Let me see."
    assert events[-1]["metadata"]["usage"] == {"inputTokens": 312, "outputTokens": 47, "totalTokens": 359}
    assert provider.bill == 2 * Decimal("0.0018051")
    with pytest.raises(Exception, match="throttlingException"):
        list(bedrock.converse_stream(**asking)["stream"])
    titan = bedrock.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=json.dumps({"inputText": "Hi"}))
    assert json.load(titan["body"])["inputTextTokenCount"] == 8


def test_a_request_that_is_edited_after_signing_is_refused(provider, bedrock):
    def edit(request, **_):
        request.body = request.body.replace(b"6", b"7")

    bedrock.meta.events.register("before-send", edit)
    with pytest.raises(Exception, match="InvalidSignatureException"):
        bedrock.converse(modelId=SONNET_4_5, messages=[{"role": "user", "content": [{"text": SUM}]}])
    assert provider.billed_calls == 0


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_claude_on_a_cloud_reads_the_same_streamed_or_not(provider, cloud):
    provider.verify_signatures = True
    provider.script(BOTH, BOTH)
    if cloud == "bedrock":
        client, model = anthropic.AnthropicBedrock(), "global.anthropic.claude-haiku-4-5-20251001-v1:0"
    else:
        client = anthropic.AnthropicVertex(project_id="p", region="global", access_token=VERTEX_TOKEN)
        model = "claude-haiku-4-5@20251001"
    asking = {"model": model, "max_tokens": 100, "messages": [{"role": "user", "content": SUM}]}
    with client, client.messages.stream(**asking) as stream:
        for message in stream.get_final_message(), client.messages.create(**asking):
            assert [block.type for block in message.content] == ["thinking", "text", "tool_use"]
            assert (message.model, message.usage.output_tokens) == ("claude-haiku-4-5-20251001", 47)
    assert provider.bill == 2 * Decimal("0.000547")


def test_ollama_runs_a_tool_loop_for_nothing(provider):
    import ollama

    client, history = ollama.Client(), [{"role": "user", "content": SUM}]
    asked = client.chat("qwen3", history, tools=[FUNCTION]).message
    assert asked.tool_calls[0].function.arguments == {"expression": "6 * 7"}
    history += [asked, {"role": "tool", "tool_name": "calculator", "content": "It is 42"}]
    lines = list(client.chat("qwen3", history, stream=True))
    assert ("".join(line.message.content for line in lines), lines[-1].eval_count) == ("It is 42", 47)
    assert client.embed("nomic-embed-text", ["a", "b"]).prompt_eval_count == 8
    assert (provider.bill, provider.billed_calls) == (0, 3)


def test_cohere_bills_less_than_it_counts(provider):
    import cohere

    history = [{"role": "user", "content": SUM}]
    with cohere.ClientV2(base_url=provider.url) as client:
        asked = client.chat(model="command-a-03-2025", messages=history, tools=[FUNCTION])
        assert (asked.usage.billed_units.input_tokens, asked.usage.tokens.input_tokens) == (312, 1712)
        result = {"role": "tool", "tool_call_id": asked.message.tool_calls[0].id, "content": "It is 42"}
        events = list(client.chat_stream(model="command-a-03-2025", messages=[*history, asked.message, result]))
        assert "".join(one.delta.message.content.text for one in events if one.type == "content-delta") == "It is 42"
        assert client.embed(model="embed-v4.0", texts=["a"], input_type="search_query").embeddings.float_ == [[1, 0]]
        assert len(client.rerank(model="rerank-v3.5", query="a", documents=["a", "b"], top_n=1).results) == 1
    assert provider.bill == 2 * Decimal("0.00125") + Decimal("0.00000096") + Decimal("0.002")
