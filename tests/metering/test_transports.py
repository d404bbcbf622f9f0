"""Every HTTP library, against every thing that the pipeline may do to a request or its response."""

import asyncio
import http.client
import json
import threading
import urllib.request
import zlib
from contextlib import closing, suppress

import aiohttp
import httpx2
import pytest
from support.agents import CALL_A, HAIKU
from support.metering import Editor, trial
from support.provider import ANTHROPIC_KEY, AWS_KEY_ID, Drop, Reply
from yarl import URL

from taximeter import meter

HEADERS = {"x-api-key": ANTHROPIC_KEY, "content-type": "application/json"}
BODY = {"model": HAIKU, "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
MESSAGES, CHAT = "/v1/messages", "/v1/chat/completions"


def with_httpx(url, body, on_chunk):
    with httpx2.Client(verify=False) as client, client.stream("POST", url, content=body, headers=HEADERS) as response:
        return response.status_code, b"".join(map(on_chunk, response.iter_bytes()))


def with_requests(url, body, on_chunk):
    with pytest.importorskip("requests").post(url, data=body, headers=HEADERS, stream=True) as response:
        return response.status_code, b"".join(map(on_chunk, response.iter_content(None)))


def with_urllib(url, body, on_chunk):
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    with opener.open(urllib.request.Request(url, body, HEADERS)) as response:
        content = b"".join(map(on_chunk, iter(response.read1, b"")))
        return response.status, zlib.decompress(content, 31) if response.getheader("content-encoding") else content


def with_aiohttp(url, body, on_chunk):
    async def pieces():
        for piece in body:
            yield piece

    async def main():
        data = body if isinstance(body, bytes) else pieces()
        async with aiohttp.ClientSession() as session, session.post(url, data=data, headers=HEADERS) as response:
            return response.status, b"".join([on_chunk(chunk) async for chunk in response.content.iter_any()])

    return asyncio.run(main())


@pytest.fixture(params=[with_httpx, with_requests, with_urllib, with_aiohttp])
def post(request, provider):
    def post(path=MESSAGES, on_chunk=bytes, in_pieces=False, url=provider.url, **changes):
        body = json.dumps(BODY | changes).encode()
        return request.param(url + path, iter([body[:9], body[9:]]) if in_pieces else body, on_chunk)

    return post


@pytest.mark.parametrize("gzip", [False, True])
def test_each_call_counts_once_and_replays_with_nothing_sent(post, provider, gzip):
    provider.gzip = gzip

    def calls():
        return [post(), post(stream=True), post(CHAT, stream=True), post(in_pieces=True, max_tokens=8)]

    with trial() as live:
        answers = calls()
    assert [(call.cost, call.complete) for call in live.calls()] == [(CALL_A, True)] * 4
    assert answers[2][1].endswith(b"[DONE]\n\n") and b"prompt_tokens" not in answers[2][1]
    with trial(replay=live.recording.played) as replayed:
        assert calls() == answers
    assert ([call.replayed for call in replayed.calls()], len(provider.requests)) == ([True] * 4, 4)


def test_a_stream_arrives_before_it_has_ended(post, provider):
    hold = threading.Event()
    provider.script(Reply("first second", hold=hold))
    with meter() as trace:
        post(stream=True, on_chunk=lambda chunk: (b"first" in chunk and hold.set()) or chunk)
    assert trace[0].text == "first second"


def test_a_refusal_reaches_the_client_as_an_error_and_nothing_is_sent(post, provider):
    with trial(replay=[]) as refusing:
        status, body = post()
    assert (status, b"taximeter" in body, provider.requests) == (400, True, [])
    assert "replay miss" in refusing.problem


@pytest.mark.parametrize("in_pieces", [False, True])
def test_an_edited_body_is_what_is_sent(post, provider, in_pieces):
    with trial(interceptor=Editor(system="Be brief.")):
        assert post(in_pieces=in_pieces)[0] == 200
    assert provider.requests[0].system == "Be brief."


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_that_is_objected_to_never_reaches_the_client(post, provider, stream):
    provider.script("forbidden")
    received = []
    with trial(interceptor=Editor("no")) as objecting, suppress(OSError):
        post(stream=stream, on_chunk=lambda chunk: received.append(chunk) or chunk)
    assert (b"".join(received), objecting.calls()[0].cost) == (b"", CALL_A)


@pytest.mark.parametrize(("answer", "stream"), [(Drop(), False), (Reply(cut=True), False), (Reply(cut=True), True)])
def test_a_broken_connection_raises_and_may_have_been_billed(post, provider, answer, stream):
    provider.script(answer)
    broken = (OSError, httpx2.HTTPError, http.client.HTTPException, aiohttp.ClientError)
    with meter() as trace, pytest.raises(broken):
        post(stream=stream)
    assert [(call.complete, call.rejected) for call in trace] == [(False, False)]


def test_a_request_that_never_left_is_free(post, closed_port):
    with meter() as trace, pytest.raises((OSError, httpx2.ConnectError)):
        post(url=f"http://127.0.0.1:{closed_port}")
    assert [(call.rejected, call.cost) for call in trace] == [(True, 0)]


def test_a_stream_that_is_dropped_is_cut_at_once(post, provider):
    provider.script(Reply("first second", hold=threading.Event()))
    with trial() as dropping:
        with pytest.raises(ZeroDivisionError):
            post(stream=True, on_chunk=lambda chunk: 1 / 0)
        assert ([call.complete for call in dropping.calls()], dropping.in_flight) == ([False], [])


@pytest.fixture
def late_usage(listener):
    """The URL of a Chat stream whose usage comes only once the event is set."""
    choice = {"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}
    first, usage = {"model": HAIKU, "choices": [choice]}, {"prompt_tokens": 312, "completion_tokens": 47}
    events = [
        f"data: {data}\n\n" for data in (json.dumps(first), json.dumps({"choices": [], "usage": usage}), "[DONE]")
    ]
    chunks, go = [f"{len(event):x}\r\n{event}\r\n" for event in [*events, ""]], threading.Event()

    def serve():
        with suppress(TimeoutError), listener.accept()[0] as connection:  # A test may be skipped before it connects.
            while not connection.recv(2**16).endswith(b"}"):
                pass
            head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
            connection.sendall((head + chunks[0]).encode())
            go.wait(5)
            connection.sendall("".join(chunks[1:]).encode())

    threading.Thread(target=serve, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}{CHAT}", go


def with_async_httpx(url, body, on_chunk):
    async def main():
        async with httpx2.AsyncClient(verify=False) as client, client.stream("POST", url, content=body) as response:
            return [on_chunk(chunk) async for chunk in response.aiter_bytes()]

    return asyncio.run(main())


@pytest.mark.parametrize("client", [with_httpx, with_async_httpx, with_requests, with_urllib])
def test_a_caller_that_leaves_at_the_stop_reason_still_has_its_call_priced(client, late_usage):
    url, go = late_usage
    with meter() as trace, pytest.raises(ZeroDivisionError):
        client(url, json.dumps({**BODY, "stream": True}).encode(), lambda chunk: go.set() or 1 / 0)
    assert [(call.complete, call.cost) for call in trace] == [(True, CALL_A)]


def test_other_paths_of_a_base_urls_server_pass_even_under_replay(post, provider):
    with trial(replay=[]) as replaying:
        assert post("/orders")[0] == 404
    assert (replaying.calls(), replaying.problem, len(provider.requests)) == ([], None, 1)


def test_http_client_step_by_step_on_one_connection(provider):
    def two_calls():
        with closing(http.client.HTTPConnection(URL(provider.url).host, URL(provider.url).port)) as connection:
            connection.connect()
            for _ in range(2):
                body = json.dumps(BODY).encode()
                connection.putrequest("POST", MESSAGES)
                for name, value in {**HEADERS, "content-length": len(body)}.items():
                    connection.putheader(name, value)
                connection.endheaders()
                connection.send(body[:5])
                connection.send(body[5:])
                assert json.load(connection.getresponse())["role"] == "assistant"

    with trial() as live:
        two_calls()
    with trial(replay=live.recording.played) as replayed:
        two_calls()
    assert [call.cost for call in live.calls() + replayed.calls()] == [CALL_A] * 4
    assert provider.billed_calls == 2


def test_urllib3_counts_each_retry_and_frees_its_connection(provider):
    urllib3 = pytest.importorskip("urllib3")
    provider.script(Drop())
    retries = urllib3.Retry(1, allowed_methods=None)

    def three_calls(pool):
        for preload in (True, False, True):
            options = {"headers": HEADERS, "retries": retries, "preload_content": preload, "pool_timeout": 1}
            assert b"assistant" in pool.request("POST", provider.url + MESSAGES, body=json.dumps(BODY), **options).data

    with urllib3.PoolManager(maxsize=1, block=True) as pool:
        with trial() as live:
            three_calls(pool)
        with trial(replay=live.recording.played):
            three_calls(pool)
    assert [call.cost for call in live.calls()] == [None, CALL_A, CALL_A, CALL_A]


def test_aiohttp_reads_on_after_a_read_was_cancelled(provider):
    hold = threading.Event()
    provider.script(Reply("first second", hold=hold))

    async def main():
        async with aiohttp.ClientSession(headers=HEADERS) as session:
            response = await session.post(provider.url + MESSAGES, json={**BODY, "stream": True})
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(response.content.readuntil(b"second"), 0.02)
            hold.set()
            return await response.content.read()

    with meter() as trace:
        assert b"message_stop" in asyncio.run(main())
    assert trace.cost.dollars == CALL_A


def test_an_application_inside_a_test_clients_request_is_metered(provider):
    def application(environ, start_response):
        start_response("200 OK", [])
        return [with_urllib(provider.url + MESSAGES, json.dumps(BODY).encode(), bytes)[1]]

    with meter() as trace, httpx2.Client(transport=httpx2.WSGITransport(application)) as client:
        client.post("http://shop.test/ask", json={"question": "hi"})
    assert (len(trace), trace.cost.dollars) == (1, CALL_A)


def test_botocore_is_metered_signed_again_when_edited_and_replayed(provider):
    client = pytest.importorskip("botocore.session").Session().create_client("bedrock-runtime")
    provider.verify_signatures = True
    asking = {"modelId": "amazon.nova-lite-v1:0", "messages": [{"role": "user", "content": [{"text": "hi"}]}]}

    def calls():
        events = client.converse_stream(**asking)["stream"]
        return [next(iter(event)) for event in events], client.converse(**asking)["output"]

    with closing(client):
        with trial(interceptor=Editor(system=[{"text": "Be brief."}])) as live:
            answers = calls()
        assert [seen.system for seen in provider.requests] == ["Be brief."] * 2
        assert (len(live.calls()), sum(call.cost for call in live.calls())) == (2, provider.bill)
        with trial() as recorded:
            calls()
        with trial(replay=recorded.recording.played):
            assert calls() == answers
    assert len(provider.requests) == 4


def test_a_signed_request_that_cannot_be_signed_again_is_refused_rather_than_edited(provider):
    credential = f"Credential=not{AWS_KEY_ID}/20260101/us-east-1/bedrock/aws4_request"
    headers = {"authorization": f"AWS4-HMAC-SHA256 {credential}, SignedHeaders=host, Signature=00"}
    with trial(interceptor=Editor(system="Be brief.")) as editing, httpx2.Client(verify=False) as client:
        assert client.post(provider.url + MESSAGES, json=BODY, headers=headers).status_code == 400
    assert "cannot sign it again" in editing.problem and not provider.requests
