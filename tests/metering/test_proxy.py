import asyncio
import http.server
import threading
from contextlib import asynccontextmanager

import aiohttp
import pytest
from support.agents import CALL_A, HAIKU
from support.provider import ANTHROPIC_KEY, OPENAI_KEY, Drop, Reply
from yarl import URL

from taximeter.metering.limits import RunLimits
from taximeter.metering.proxy import Proxy
from taximeter.metering.scope import Scope
from taximeter.metering.trial_meter import TrialMeter

BODY = {"model": HAIKU, "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
KEY = {"x-api-key": ANTHROPIC_KEY}


@asynccontextmanager
async def proxied():
    proxy, meter = Proxy(), TrialMeter(RunLimits())
    await proxy.start()
    try:
        async with aiohttp.ClientSession() as client:
            with proxy.route(Scope(meter)) as variables:
                yield client, variables, meter, proxy
    finally:
        await proxy.close()


@pytest.mark.parametrize("gzip", [False, True])
def test_a_stream_passes_as_it_arrives_and_its_usage_chunk_is_hidden(provider, gzip):
    hold = threading.Event()
    provider.gzip = gzip
    provider.script(Reply("first second", hold=hold))

    async def main():
        async with proxied() as (client, variables, meter, _):
            url, headers = f"{variables['OPENAI_BASE_URL']}/chat/completions", {"authorization": f"Bearer {OPENAI_KEY}"}
            async with client.post(url, json={**BODY, "stream": True}, headers=headers) as response:
                await response.content.readuntil(b"first")
                hold.set()
                return await response.read(), meter.calls()

    rest, [call] = asyncio.run(main())
    assert b"second" in rest and rest.endswith(b"[DONE]\n\n") and b"prompt_tokens" not in rest
    assert call.cost == CALL_A


def test_it_forwards_the_query_and_adds_no_credentials(provider):
    async def main():
        async with proxied() as (client, variables, _, _):
            return (await client.post(f"{variables['ANTHROPIC_BASE_URL']}/v1/messages?beta=true", json=BODY)).status

    assert asyncio.run(main()) == 401
    [seen] = provider.requests
    assert seen.path == "/v1/messages?beta=true"
    assert "x-api-key" not in seen.headers and "authorization" not in seen.headers


def test_credentials_in_the_users_base_url_reach_the_upstream(provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url.replace("//", "//me:pw@"))

    async def main():
        async with proxied() as (client, variables, _, _):
            url = f"{variables['ANTHROPIC_BASE_URL']}/v1/messages"
            return (await client.post(url, json=BODY, headers={**KEY, "authorization": "Bearer x"})).status

    assert (asyncio.run(main()), provider.requests[0].headers["authorization"]) == (200, "Basic bWU6cHc=")


def test_only_a_live_secret_path_under_the_upstream_is_served(provider):
    async def main():
        async with proxied() as (client, variables, meter, proxy):
            with proxy.route(Scope(meter)) as expired:
                pass
            base = variables["ANTHROPIC_BASE_URL"]
            urls = [
                f"{expired['ANTHROPIC_BASE_URL']}/v1/messages",
                f"{URL(base).origin()}/v1/messages",
                f"{variables['OPENAI_BASE_URL']}/%2e%2e/v1/messages",
                f"{base.rpartition('/')[0]}/other/v1/messages",
            ]
            return [(await client.post(URL(url, encoded=True), json=BODY, headers=KEY)).status for url in urls]

    assert (asyncio.run(main()), provider.requests) == ([404] * 4, [])


def test_a_redirect_is_passed_on_and_not_followed(provider, monkeypatch):
    class Redirect(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(307)
            self.send_header("location", f"{provider.url}/v1/messages")
            self.end_headers()

    async def main():
        async with proxied() as (client, variables, _, _):
            url = f"{variables['ANTHROPIC_BASE_URL']}/v1/messages"
            return (await client.post(url, json=BODY, headers=KEY, allow_redirects=False)).status

    with http.server.HTTPServer(("127.0.0.1", 0), Redirect) as upstream:
        threading.Thread(target=upstream.handle_request, daemon=True).start()
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{upstream.server_port}")
        assert (asyncio.run(main()), provider.requests) == (307, [])


@pytest.mark.parametrize(
    ("answer", "stream"), [(Drop(), False), (Reply("a b", cut=True), False), (Reply("a b", cut=True), True)]
)
def test_a_broken_upstream_is_a_broken_connection_and_an_incomplete_call(provider, answer, stream):
    provider.script(answer)

    async def main():
        async with proxied() as (client, variables, meter, _):
            url = f"{variables['ANTHROPIC_BASE_URL']}/v1/messages"
            with pytest.raises(aiohttp.ClientError):
                await (await client.post(url, json={**BODY, "stream": stream}, headers=KEY)).read()
            return meter.calls()

    [call] = asyncio.run(main())
    assert (call.complete, call.rejected, len(provider.requests)) == (False, False, 1)
