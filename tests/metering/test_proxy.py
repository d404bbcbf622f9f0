import asyncio
import http.server
import json
import os
import shutil
import subprocess
import threading
from base64 import b64encode
from contextlib import asynccontextmanager, closing

import aiohttp
import pytest
from aiohttp import web
from support.agents import CALL_A, HAIKU, post
from support.metering import Editor, trial, trial_meter
from support.provider import ANTHROPIC_KEY, BEDROCK_TOKEN, OPENAI_KEY, Drop, Reply
from yarl import URL

from taximeter.metering.proxy import Proxy, Route
from taximeter.metering.proxy.routes import for_command, locate
from taximeter.metering.scope import Scope

BODY = {"model": HAIKU, "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
HELLO = [{"role": "user", "content": [{"text": "hi"}]}]
KEY = {"x-api-key": ANTHROPIC_KEY}


@asynccontextmanager
async def proxied(**options):
    proxy, meter = Proxy(), trial_meter(**options)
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


@pytest.mark.parametrize(
    ("variable", "settings", "added", "expected"),
    [
        ("ANTHROPIC_BASE_URL", {}, "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("ANTHROPIC_BASE_URL", {}, "/messages", "https://api.anthropic.com/v1/messages"),
        (
            "ANTHROPIC_BASE_URL",
            {"ANTHROPIC_BASE_URL": "https://g.test/a/v1/"},
            "messages",
            "https://g.test/a/v1/messages",
        ),
        ("OPENAI_BASE_URL", {}, "/v1/responses", "https://api.openai.com/v1/responses"),
        ("OPENAI_API_BASE", {}, "/embeddings", "https://api.openai.com/v1/embeddings"),
        ("OPENAI_API_BASE", {"OPENAI_BASE_URL": "https://g.test/ai"}, "/embeddings", "https://g.test/ai/embeddings"),
        ("GEMINI_API_BASE", {}, "/models/m:x", "https://generativelanguage.googleapis.com/v1beta/models/m:x"),
        ("GOOGLE_GEMINI_BASE_URL", {}, "/v1/models/m:x", "https://generativelanguage.googleapis.com/v1/models/m:x"),
        (
            "ANTHROPIC_VERTEX_BASE_URL",
            {},
            "/locations/eu/x",
            "https://aiplatform.eu.rep.googleapis.com/v1/locations/eu/x",
        ),
        (
            "ANTHROPIC_VERTEX_BASE_URL",
            {},
            "/locations/global/x",
            "https://aiplatform.googleapis.com/v1/locations/global/x",
        ),
        (
            "GOOGLE_VERTEX_BASE_URL",
            {"GOOGLE_CLOUD_PROJECT": "p"},
            "/v1/locations/us-east5/x",
            "https://us-east5-aiplatform.googleapis.com/v1/locations/us-east5/x",
        ),
        ("OLLAMA_HOST", {"OLLAMA_HOST": "gpu.test"}, "/api/chat", "http://gpu.test:11434/api/chat"),
        ("CO_API_URL", {}, "/v2/chat", "https://api.cohere.com/v2/chat"),
        ("GROQ_API_BASE", {"GROQ_API_BASE": "https://g.test/a/v1"}, "/../../b", None),
    ],
)
def test_each_variable_leads_where_its_client_would_have_gone(variable, settings, added, expected):
    route = Route("http://proxy", Scope(trial_meter()), settings, {})
    _, upstream, rest = locate({route.token: route}, route.variables[variable].removeprefix("http://proxy") + added)
    assert upstream.url_for(rest) == expected


@pytest.mark.parametrize(
    ("settings", "left_alone"),
    [
        ({}, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
        ({}, "GOOGLE_VERTEX_BASE_URL"),
        ({"GOOGLE_GEMINI_BASE_URL": ""}, "GOOGLE_GEMINI_BASE_URL"),
        ({"ALL_PROXY": "socks5://proxy.test"}, "HTTPS_PROXY"),
        ({"NO_PROXY": "*"}, "HTTPS_PROXY"),
    ],
)
def test_a_variable_that_would_break_a_client_is_left_alone(settings, left_alone):
    assert left_alone not in Route("http://proxy", Scope(trial_meter()), settings, {}).variables


def test_ollamas_server_keeps_its_own_address():
    assert for_command("/bin/ollama serve", {"OLLAMA_HOST": "x", "CO_API_URL": "y"}) == {"CO_API_URL": "y"}


def test_google_genai_keeps_the_project_that_it_has_from_the_environment(monkeypatch):
    settings = {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "us-east5"}
    url = Route("http://127.0.0.1:1", Scope(trial_meter()), settings, {}).variables["GOOGLE_VERTEX_BASE_URL"]
    for name, value in {**settings, "GOOGLE_VERTEX_BASE_URL": url}.items():
        monkeypatch.setenv(name, value)
    with pytest.importorskip("google.genai").Client(vertexai=True) as client:
        assert (client._api_client.project, client._api_client._http_options.base_url) == ("p", url)


@asynccontextmanager
async def serving(handle):
    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def test_a_client_that_expects_v1_in_the_variable_and_an_uploads_address_both_work(monkeypatch):
    async def handle(request):
        status = 200 if request.path in ("/v1/messages", "/upload/v1/files") else 404
        return web.Response(status=status, headers={"x-goog-upload-url": "https://far.test/upload/v1/files?id=1"})

    async def main():
        async with serving(handle) as url:
            monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
            async with proxied() as (client, variables, _, _):
                first = await client.post(f"{variables['ANTHROPIC_BASE_URL']}/messages", json=BODY)
                upload = first.headers["x-goog-upload-url"]
                assert upload.startswith(variables["ANTHROPIC_BASE_URL"])
                return first.status, (await client.post(upload)).status

    assert asyncio.run(main()) == (200, 200)


def test_a_websocket_passes_and_is_unseen(monkeypatch):
    async def echo(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_str(f"{request.path_qs} {await socket.receive_str()}")
        await socket.close()
        return socket

    async def main():
        async with serving(echo) as url:
            monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
            async with proxied() as (client, variables, meter, _):
                socket = await client.ws_connect(f"{variables['OPENAI_BASE_URL']}/realtime?model=m")
                await socket.send_str("hi")
                return await socket.receive_str(), [call.api for call in meter.calls()]

    assert asyncio.run(main()) == ("/v1/realtime?model=m hi", ["unseen"])


async def through_tunnel(proxy_url, target, *, password=True):
    """The status of a CONNECT, and the open connection."""
    url = URL(proxy_url)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    credentials = b64encode(f"{url.user}:{url.password}".encode()).decode()
    header = f"Proxy-Authorization: Basic {credentials}\r\n" if password else ""
    writer.write(f"CONNECT {target} HTTP/1.1\r\n{header}\r\n".encode())
    return int((await reader.readuntil(b"\r\n\r\n")).split()[1]), reader, writer


@pytest.mark.parametrize("password", [True, False])
@pytest.mark.parametrize(
    ("host", "budget", "status", "unseen"),
    [("api.openai.com", None, 200, 1), ("api.openai.com", "1", 403, 0), ("shop.test", "1", 200, 0)],
)
def test_a_tunnel_to_a_provider_is_unseen_or_refused_and_any_other_passes(
    listener, looked_up, password, host, budget, status, unseen
):
    async def main():
        async with proxied(budget=budget) as (_, variables, meter, _):
            target = f"{host}:{listener.getsockname()[1]}"
            answer, _, writer = await through_tunnel(variables["HTTPS_PROXY"], target, password=password)
            writer.close()
            return answer, len(meter.calls()), bool(meter.problem), host in looked_up

    assert asyncio.run(main()) == (status, unseen, status == 403, status == 200)


def test_a_tunnel_goes_on_through_the_users_own_proxy(monkeypatch, looked_up):
    async def users_proxy(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async def main():
        async with await asyncio.start_server(users_proxy, "127.0.0.1", 0) as server:
            monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw@127.0.0.1:{server.sockets[0].getsockname()[1]}")
            async with proxied() as (_, variables, _, _):
                _, reader, writer = await through_tunnel(variables["HTTPS_PROXY"], "shop.test:443")
                with closing(writer):
                    return await reader.read()

    asked = asyncio.run(main())
    assert asked.startswith(b"CONNECT shop.test:443 ") and b"Basic bWU6cHc=" in asked


def test_a_whole_url_given_to_the_https_proxy_is_metered(provider):
    async def main():
        async with proxied() as (client, variables, meter, _):
            await client.post(f"{provider.url}/v1/messages", json=BODY, headers=KEY, proxy=variables["HTTPS_PROXY"])
            return meter.calls()

    assert [call.cost for call in asyncio.run(main())] == [CALL_A]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_nodes_fetch_of_a_providers_own_address_is_replayed(provider, tmp_path):
    # The real fetch is replaced first, so that a failure here cannot reach the provider.
    guard = tmp_path / "guard.cjs"
    guard.write_text(
        "const f = fetch; globalThis.fetch = (u, o) => /^http:/.test(u) ? f(u, o) : new Response('direct')"
    )
    script = f"""(async () => {{
        for (const host of ["api.anthropic.com", "shop.test"]) {{
            const options = {{method: "POST", body: JSON.stringify({json.dumps(BODY)})}};
            console.log(await (await fetch(`https://${{host}}/v1/messages`, options)).text());
        }}
    }})()"""
    with trial() as live:
        post(BODY)
    with trial(replay=live.recording.played) as replayed:
        environment = {"PATH": os.environ["PATH"], "NODE_OPTIONS": f"--require {guard}"}
        answer, other = subprocess.check_output(["node", "-e", script], env=environment, text=True).splitlines()
    assert (json.loads(answer)["role"], other, len(replayed.calls())) == ("assistant", "direct", 1)


def test_only_a_providers_host_can_be_named_in_the_path():
    route = Route("http://proxy", Scope(trial_meter()), {}, {})
    for host in ("shop.test", "shop.test?.api.openai.com", "api.openai.com@shop.test"):
        assert locate({route.token: route}, f"/{route.token}/https/{host}/v1/responses")[1] is None


def test_a_switched_route_sends_calls_and_an_open_tunnel_to_the_next_trial(provider, listener, looked_up):
    first, second = trial_meter(), trial_meter()

    async def main():
        async with proxied() as (client, _, _, proxy):
            with proxy.switchable_route(Scope(first)) as route:
                target = f"api.openai.com:{listener.getsockname()[1]}"
                _, _, writer = await through_tunnel(route.variables["HTTPS_PROXY"], target)
                route.switch(Scope(second))
                writer.write(b"more")
                await client.post(f"{route.variables['ANTHROPIC_BASE_URL']}/v1/messages", json=BODY, headers=KEY)
                writer.close()

    asyncio.run(main())
    assert [[call.api for call in meter.calls()] for meter in (first, second)] == [["unseen"], ["unseen", "messages"]]


def bedrock_through_the_proxy(use, **options):
    session = pytest.importorskip("botocore.session").Session()

    async def main():
        async with proxied(**options) as (_, variables, meter, _):
            url = variables["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"]
            with closing(session.create_client("bedrock-runtime", endpoint_url=url)) as client:
                await asyncio.to_thread(use, client)
            return meter

    return asyncio.run(main())


def converse(client):
    client.converse(modelId="amazon.nova-lite-v1:0", messages=HELLO)


def test_with_the_flag_bedrocks_model_calls_and_no_others_are_signed_again(provider):
    def use(client):
        converse(client)
        with pytest.raises(client.exceptions.ClientError, match="signs only calls to Bedrock's models"):
            client.list_async_invokes()

    provider.verify_signatures = True
    [call] = bedrock_through_the_proxy(
        use, sign_bedrock=True, interceptor=Editor(system=[{"text": "Be brief."}])
    ).calls()
    assert (call.cost, [seen.system for seen in provider.requests]) == (provider.bill, ["Be brief."])


def test_without_the_flag_a_signed_call_works_and_is_unseen(provider):
    provider.verify_signatures = True
    [call] = bedrock_through_the_proxy(converse).calls()
    assert (call.api, "--sign-bedrock" in call.error, provider.billed_calls) == ("unseen", True, 1)


def test_a_replay_of_bedrock_needs_no_flag(provider):
    recorded = bedrock_through_the_proxy(converse, sign_bedrock=True).recording.played
    [call] = bedrock_through_the_proxy(converse, replay=recorded).calls()
    assert (call.replayed, provider.billed_calls) == (True, 1)


def test_a_bearer_token_passes_through_to_bedrock(provider, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", BEDROCK_TOKEN)

    async def main():
        async with proxied() as (client, variables, meter, _):
            url = f"{variables['ANTHROPIC_BEDROCK_BASE_URL']}/model/amazon.nova-lite-v1%3A0/converse"
            await client.post(url, json={"messages": HELLO}, headers={"authorization": f"Bearer {BEDROCK_TOKEN}"})
            return meter.calls()

    [call] = asyncio.run(main())
    assert (call.cost, provider.requests[0].headers["authorization"]) == (provider.bill, f"Bearer {BEDROCK_TOKEN}")
