"""The tools that a provider runs itself."""

import pytest
from support.wire_forms import conversed, generated
from support.wire_samples import block, chunk, completion, message, message_events, read, response, sse

USAGE = {"input_tokens": 3, "output_tokens": 1}


def ran(api, body):
    parsed = read(api, body)
    assert parsed.message.tool_calls == () and all(call.by_provider for call in parsed.provider_tool_calls)
    return [(call.name, call.arguments, call.result, call.is_error) for call in parsed.provider_tool_calls]


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (
            [{"type": "mcp_call", "name": "refund", "arguments": '{"a": 1}', "error": "Denied", "output": None}],
            ("refund", {"a": 1}, "Denied", True),
        ),
        ([{"type": "mcp_call", "name": "list", "arguments": "", "output": "Done"}], ("list", {}, "Done", False)),
        (
            [{"type": "web_search_call", "action": {"query": "q"}, "status": "failed"}],
            ("web_search", {"query": "q"}, None, True),
        ),
        (
            [{"type": "code_interpreter_call", "id": "i", "code": "1", "outputs": [{"type": "logs", "logs": "1"}]}],
            ("code_interpreter", {"code": "1"}, '{"type": "logs", "logs": "1"}', False),
        ),
        (
            [{"type": "image_generation_call", "result": "AAAA", "size": "1x1"}],
            ("image_generation", {"size": "1x1"}, None, False),
        ),
        (
            [
                {
                    "type": "shell_call",
                    "call_id": "c",
                    "action": {"commands": ["ls"]},
                    "environment": {"type": "container_reference"},
                },
                {"type": "shell_call_output", "call_id": "c", "output": [{"outcome": {"exit_code": 2}}]},
            ],
            ("shell", {"commands": ["ls"]}, '[{"outcome": {"exit_code": 2}}]', True),
        ),
        (
            [{"type": "not_invented_yet_call", "id": "i", "topic": "t"}],
            ("not_invented_yet", {"topic": "t"}, None, False),
        ),
    ],
)
def test_responses(items, expected):
    assert ran("responses", response(items)) == [expected]


@pytest.mark.parametrize(
    ("kind", "result", "failed"),
    [
        ("mcp_tool_use", {"type": "mcp_tool_result", "is_error": True, "content": "Denied"}, True),
        (
            "server_tool_use",
            {"type": "web_search_tool_result", "content": {"type": "web_search_tool_result_error"}},
            True,
        ),
        ("server_tool_use", {"type": "code_execution_tool_result", "content": {"type": "r", "return_code": 1}}, True),
        (
            "server_tool_use",
            {"type": "web_search_tool_result", "content": [{"type": "r", "encrypted_content": "ZZ"}]},
            False,
        ),
    ],
)
def test_messages_whole_or_streamed(kind, result, failed):
    use, result = {"type": kind, "id": "s", "name": "tool", "input": {"a": 1}}, {**result, "tool_use_id": "s"}
    [(name, arguments, text, is_error)] = whole = ran("messages", message(USAGE, content=[use, result]))
    assert (name, arguments, is_error) == ("tool", {"a": 1}, failed) and text and "ZZ" not in text
    streamed = block(0, {**use, "input": {}}, {"type": "input_json_delta", "partial_json": '{"a": 1}'})
    assert ran("messages", sse(*message_events(streamed, block(1, result)))) == whole


def test_a_failure_that_comes_after_a_pause_leaves_a_gap():
    result = {"type": "mcp_tool_result", "tool_use_id": "earlier", "is_error": True, "content": "Denied"}
    assert read("messages", message(USAGE, content=[result])).gaps == ("results",)


def test_chat():
    tool = {"index": 0, "type": "python", "arguments": '{"code": "1"}'}
    done = {**tool, "output": "Error: no"}
    expected = [("python", {"code": "1"}, "Error: no", True)]
    assert ran("chat", completion(executed_tools=[done])) == expected
    assert ran("chat", sse(chunk(executed_tools=[tool]), chunk("stop", executed_tools=[done]), "[DONE]")) == expected
    cited = [{"type": "url_citation", "url_citation": {"url": "https://a.test"}}]
    assert ran("chat", completion(annotations=cited)) == [("web_search", {}, "https://a.test", False)]


def test_gemini():
    code = [{"executableCode": {"code": "1/0"}}, {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "No"}}]
    fetched = {"urlMetadata": [{"retrievedUrl": "u", "urlRetrievalStatus": "URL_RETRIEVAL_STATUS_ERROR"}]}
    body = generated(*code, groundingMetadata={"webSearchQueries": ["q"]}, urlContextMetadata=fetched)
    assert [(name, arguments, failed) for name, arguments, _, failed in ran("gemini", body)] == [
        ("code_execution", {"code": "1/0"}, True),
        ("google_search", {"queries": ["q"]}, False),
        ("url_context", {"urls": ["u"]}, True),
    ]


def test_a_gemini_search_that_is_in_the_parts_and_the_metadata_counts_once():
    call = {"toolCall": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["q"]}}}
    body = generated(
        call, {"toolResponse": {"id": "s", "response": {"a": 1}}}, groundingMetadata={"webSearchQueries": ["q"]}
    )
    assert ran("gemini", body) == [("google_search", {"queries": ["q"]}, '{"a": 1}', False)]


def test_converse():
    use = {"toolUse": {"toolUseId": "s", "name": "nova_code_interpreter", "input": {"a": 1}, "type": "server_tool_use"}}
    result = {"toolResult": {"toolUseId": "s", "status": "success", "content": [{"json": {"isError": True}}]}}
    assert ran("converse", conversed(use, result)) == [("nova_code_interpreter", {"a": 1}, '{"isError": true}', True)]
