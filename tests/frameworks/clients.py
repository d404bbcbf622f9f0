"""Agents on bare clients, for test_examples.py. Each makes one plain call and one streamed call."""

CLAUDE_ON_BEDROCK = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
GEMINI = "gemini-3.5-flash"


def boto3_converse(prompt):
    import boto3

    client = boto3.Session().client("bedrock-runtime")
    request = {"modelId": CLAUDE_ON_BEDROCK, "messages": [{"role": "user", "content": [{"text": prompt}]}]}
    client.converse(**request)
    events = client.converse_stream(**request)["stream"]
    return "".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)


def anthropic_bedrock(prompt):
    from anthropic import AnthropicBedrock

    messages = AnthropicBedrock().messages
    request = {"model": CLAUDE_ON_BEDROCK, "max_tokens": 100, "messages": [{"role": "user", "content": prompt}]}
    messages.create(**request)
    with messages.stream(**request) as stream:
        return stream.get_final_text()


def genai_sync(prompt):
    from google import genai

    with genai.Client() as client:
        client.models.generate_content(model=GEMINI, contents=prompt)
        chunks = client.models.generate_content_stream(model=GEMINI, contents=prompt)
        return "".join(chunk.text or "" for chunk in chunks)


async def genai_async(prompt):
    from google import genai

    async with genai.Client().aio as client:
        await client.models.generate_content(model=GEMINI, contents=prompt)
        chunks = await client.models.generate_content_stream(model=GEMINI, contents=prompt)
        return "".join([chunk.text or "" async for chunk in chunks])


def ollama_chat(prompt):
    import ollama

    messages = [{"role": "user", "content": prompt}]
    ollama.chat("qwen3", messages)
    return "".join(chunk.message.content for chunk in ollama.chat("qwen3", messages, stream=True))


def _on_litellm(model):
    async def answer(prompt):
        import litellm

        messages = [{"role": "user", "content": prompt}]
        await litellm.acompletion(model, messages)
        chunks = await litellm.acompletion(model, messages, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])

    return answer


litellm_anthropic = _on_litellm("anthropic/claude-haiku-4-5")
litellm_bedrock = _on_litellm(f"bedrock/{CLAUDE_ON_BEDROCK}")
litellm_gemini = _on_litellm(f"gemini/{GEMINI}")
litellm_openai = _on_litellm("openai/gpt-5.4-mini")
