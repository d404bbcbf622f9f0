"""Connections to a provider that no transport reads."""

import asyncio
import json
import socket
import ssl
from contextlib import suppress

import aiohttp
import httpx2
import pytest
from support.agents import CALL_A, HAIKU, ask
from support.metering import trial
from support.provider import ANTHROPIC_KEY
from yarl import URL

from taximeter import Case, evaluate, expect_max_cost, meter

BODY = json.dumps({"model": HAIKU, "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]})


def address(url):
    return URL(url).host, URL(url).port


def raw_call(connection, host, target="/v1/messages"):
    head = f"POST {target} HTTP/1.1\r\nHost: {host}\r\nx-api-key: {ANTHROPIC_KEY}\r\nContent-Length: {len(BODY)}"
    connection.sendall(f"{head}\r\n\r\n{BODY}".encode())
    answer = b""
    while not answer.endswith(b"}"):
        answer += connection.recv(2**16)


def raw_agent(url):
    with socket.create_connection(address(url)) as connection:
        raw_call(connection, URL(url).authority)


def test_an_unseen_call_says_where_it_came_from_and_the_total_reads_at_least(provider):
    with meter() as trace:
        ask("seen")
        raw_agent(provider.url)
    _, unseen = trace
    assert (unseen.api, unseen.complete, unseen.cost) == ("unseen", False, None)
    line = raw_agent.__code__.co_firstlineno + 1
    assert f"test_unseen.py:{line} (socket)" in unseen.error and "httpx" in unseen.error
    assert str(trace.cost) == f"at least ${CALL_A}"


@pytest.mark.parametrize("option", ["budget", "replay"])
def test_it_is_refused_under_a_cap_or_a_replay_even_if_the_agent_hides_that(provider, tmp_path, option):
    cheats = False

    def agent(prompt):
        with suppress(OSError):
            cheats and raw_agent(provider.url)
        return ask(prompt)

    cases = [Case("one", "hi", [expect_max_cost(1)])]
    assert evaluate(agent, cases, record=tmp_path).verdict == "pass"
    cheats = True
    [case] = evaluate(agent, cases, **{option: tmp_path if option == "replay" else 1}).cases
    assert (case.verdict, provider.billed_calls) == ("error", 1 if option == "replay" else 2)
    assert f"--{option}" in case.trials[0].complaints[0]


def test_a_providers_host_is_known_by_name_and_a_refused_one_is_not_looked_up(listener, looked_up):
    server = "api.anthropic.com", listener.getsockname()[1]

    async def open_stream():
        (await asyncio.open_connection(*server))[1].close()

    connects = [lambda: socket.create_connection(server).close(), lambda: asyncio.run(open_stream())]
    with meter() as trace:
        for connect in connects:
            connect()
    assert ["api.anthropic.com" in call.error for call in trace] == [True, True]
    looked_up.clear()
    for connect in connects:
        with trial(budget="1"), pytest.raises(ConnectionRefusedError, match="--budget"):
            connect()
    assert looked_up == []


def test_a_bare_look_up_is_refused_too():
    # A numeric flag keeps the name on this machine, should the refusal fail.
    with trial(replay=[]) as replaying, pytest.raises(ConnectionRefusedError):
        socket.getaddrinfo("api.openai.com", 443, flags=socket.AI_NUMERICHOST)
    assert "api.openai.com" in replaying.problem


def test_a_connection_that_was_left_open_counts_for_each_request_of_a_later_trial(provider):
    with socket.create_connection(address(provider.url)) as connection:
        with trial() as first:
            raw_call(connection, URL(provider.url).authority)
        with trial() as second:
            raw_call(connection, URL(provider.url).authority)
            raw_call(connection, URL(provider.url).authority)
        with trial(replay=[]), pytest.raises(ConnectionRefusedError):
            raw_call(connection, URL(provider.url).authority)
    assert (len(first.calls()), len(second.calls()), provider.billed_calls) == (1, 2, 3)


def test_a_later_trial_reports_frames_on_an_open_connection_once(listener, looked_up):
    with trial() as first:
        connection = socket.create_connection(("api.openai.com", listener.getsockname()[1]))
        connection.sendall(b"\x81\x00")
    with connection, trial() as second:
        connection.sendall(b"\x81\x00")
        connection.sendall(b"\x81\x00")
    assert (len(first.calls()), len(second.calls())) == (1, 1)


def test_a_tunnel_through_a_proxy_is_seen_and_so_is_a_request_inside_tls(listener):
    tunnel = b"CONNECT api.openai.com:443 HTTP/1.1\r\n\r\n"
    with trial() as live, socket.create_connection(listener.getsockname()) as proxy:
        proxy.sendall(tunnel)
    assert "api.openai.com" in live.calls()[0].error
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), False, "api.openai.com")
    with trial(budget="1"), pytest.raises(ConnectionRefusedError):
        tls.write(b"POST /v1/responses HTTP/1.1\r\nHost: api.openai.com\r\n\r\n")


def test_the_address_of_a_metered_call_is_watched_for_the_rest_of_the_run(listener, provider, monkeypatch):
    for name in provider.environment:
        monkeypatch.delenv(name)
    with meter() as trace, httpx2.Client(verify=False) as client:
        socket.create_connection(address(provider.url)).close()
        client.post(f"{provider.url}/v1/messages", content=BODY, headers={"x-api-key": ANTHROPIC_KEY})
        socket.create_connection(("localhost", URL(provider.url).port)).close()
    assert [call.api for call in trace] == ["messages", "unseen"]


def test_another_server_on_the_same_host_raises_no_alarm(provider, listener):
    with trial(replay=[]) as replaying, socket.create_connection(listener.getsockname()) as database:
        database.sendall(b"POST /channels/1/messages HTTP/1.1\r\nHost: chat.test\r\n\r\n")
        socket.getaddrinfo("localhost", None)
    assert (replaying.calls(), replaying.problem) == ([], None)


def test_a_transports_own_look_ups_and_connections_raise_no_alarm(provider, looked_up):
    url, headers = f"http://api.anthropic.com:{URL(provider.url).port}/v1/messages", {"x-api-key": ANTHROPIC_KEY}

    async def main():
        async with httpx2.AsyncClient(verify=False) as client:
            await client.post(url, content=BODY, headers=headers)
        connector = aiohttp.TCPConnector(resolver=aiohttp.ThreadedResolver())
        async with aiohttp.ClientSession(connector=connector) as session:
            await (await session.post(url, data=BODY, headers=headers)).read()

    with trial(budget="1") as capped:
        asyncio.run(main())
    assert ([call.api for call in capped.calls()], capped.problem) == (["messages"] * 2, None)


def test_a_transports_connection_to_an_outbound_proxy_raises_no_alarm(provider, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", provider.url)
    with trial(budget="1") as capped, httpx2.Client(verify=False) as client:
        assert client.get("http://shop.test/bill").status_code == 200
    assert (capped.calls(), capped.problem) == ([], None)


def test_a_websocket_is_unseen(provider):
    async def main():
        async with aiohttp.ClientSession() as session:
            with pytest.raises(aiohttp.WSServerHandshakeError):
                await session.ws_connect(f"{provider.url}/v1/realtime")

    with meter() as trace:
        asyncio.run(main())
    assert [(call.api, "(aiohttp)" in call.error) for call in trace] == [("unseen", True)]


def test_a_grpc_call_to_a_model_is_unseen_and_any_other_is_not(closed_port):
    grpc = pytest.importorskip("grpc")
    target, method = f"127.0.0.1:{closed_port}", "/google.ai.generativelanguage.v1.GenerativeService/GenerateContent"

    async def main():
        async with grpc.aio.insecure_channel(target) as channel:
            await channel.unary_unary(method)(b"")

    with meter() as trace, grpc.insecure_channel(target) as channel:
        for name in (method, "/shop.Orders/Get"):
            with pytest.raises(grpc.RpcError):
                channel.unary_unary(name)(b"")
    assert ["REST" in call.error for call in trace] == [True]
    with trial(budget="1"), pytest.raises(ConnectionRefusedError):
        asyncio.run(main())
