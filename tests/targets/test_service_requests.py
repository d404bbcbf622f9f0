import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from taximeter import UsageError
from taximeter.evals.suites.load import load_suite

SEND = {"post": "/chat", "json": {"message": "{prompt}"}}
JSON, SSE = "application/json", "text/event-stream"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        status, kind, text = self.server.answers.pop(0) if self.server.answers else (200, "text/plain", "ok")
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("set-cookie", "visit=1; Path=/")
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_PUT = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answers, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()


def suite(url, send=SEND, turns=("hi",), checks=({"reply_contains": "ok"},), **keys):
    return {"service": {"url": url, "send": send, **keys}, "cases": [{"name": "a", "turns": turns, "checks": checks}]}


def test_a_prompt_stays_text_everywhere(evaluate, server):
    prompt = '../é?a=b&c#{session} ${HOME} $HOME "\\\r\nX-Evil: 1'
    send = {"put": "/chat/{prompt}", "query": {"q": "{prompt}"}, "headers": {"x-prompt": "{prompt}"}}
    assert evaluate(suite(server.url, send | {"json": {"text": "{{prompt}} {prompt}"}}, [prompt])).code == 0
    (seen,) = server.seen
    url = urlsplit(seen.path)
    assert ([*map(unquote, url.path.split("/"))], parse_qs(url.query)) == (["", "chat", prompt], {"q": [prompt]})
    assert unquote(seen.headers["x-prompt"].encode("latin-1")) == prompt
    assert (json.loads(seen.body), seen.headers["x-evil"]) == ({"text": "{prompt} " + prompt}, None)


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ({"form": {"q": "{prompt}"}}, "q=a%26%22"),
        ({"body": "say {prompt}"}, 'say a&"'),
        ({"body": '{"q": "{prompt}"}', "headers": {"Content-Type": JSON}}, '{"q": "a&\\""}'),
    ],
)
def test_other_bodies(evaluate, server, body, sent):
    evaluate(suite(server.url, {"post": "/", **body}, ['a&"']))
    assert server.seen[0].body == sent


def test_a_conversation_keeps_its_session_cookies_and_history(evaluate, server):
    server.answers = [(201, JSON, '{"id": 7}')]
    send = {"post": "/s/{session}", "json": {"id": "{session}", "messages": ["{history}", "{prompt}"]}}
    assert evaluate(suite(server.url, send, ["a", "b"], session={"post": "/s", "id": "$.id"})).code == 0
    last, earlier = server.seen[-1], [{"role": "user", "content": "a"}, {"role": "assistant", "content": "ok"}]
    assert ([seen.path for seen in server.seen], last.headers["cookie"]) == (["/s", "/s/7", "/s/7"], "visit=1")
    assert json.loads(last.body) == {"id": 7, "messages": [*earlier, "b"]}


@pytest.mark.parametrize(
    ("keys", "kind", "text"),
    [
        ({"reply": "$.a[-1]['b c']"}, JSON, '{"a": [0, {"b c": "ok then"}]}'),
        ({}, JSON, '"ok then"'),
        ({}, SSE, ": hi\n\ndata: ok\r\n\r\nevent: ping\ndata: x\n\ndata:  then\n\ndata: [DONE]\n\n"),
        ({"reply": "t"}, SSE, 'data: {"t": "ok"}\n\ndata: {"usage": 1}\n\ndata: {"t": " then"}'),
        ({"reply": "t", "event": "all"}, SSE, 'data: {"t": "ok"}\n\ndata: {"type": "all", "t": "ok then"}\n\n'),
        ({"reply": "t"}, "application/x-ndjson", '{"t": "ok"}\n{"t": " then"}\n'),
    ],
)
def test_the_reply_is_found(evaluate, server, keys, kind, text):
    server.answers = [(200, kind, text)]
    assert evaluate(suite(server.url, SEND | keys)).trials[0]["reply"] == "ok then"


@pytest.mark.parametrize(
    ("answer", "verdict", "message"),
    [
        ((200, JSON, '{"other": "ok"}'), "fail", "nothing at $.t"),
        ((200, SSE, 'data: {"t": "ok"}\n\nevent: error\ndata: boom\n\n'), "fail", "reported an error: boom"),
        ((200, SSE, "data: ok\n\n"), "fail", "no event with $.t"),
        ((200, JSON, "ok" * 5_000_001), "fail", "limit of 10 MB"),
        ((500, JSON, '{"t": "ok"}'), "fail", "with 500"),
        ((503, JSON, ""), "error", "with 503"),
        ((401, JSON, ""), "error", "with 401"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_response_with_no_reply_is_no_pass(evaluate, server, answer, verdict, message):
    server.answers = [answer]
    run = evaluate(suite(server.url, SEND | {"reply": "$.t"}))
    assert (run.trials[0]["verdict"], message in run.output) == (verdict, True), run.output


def test_a_service_that_cannot_be_reached_is_an_error(evaluate):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = evaluate(suite(f"http://127.0.0.1:{closed.getsockname()[1]}"))
    assert (run.code, "cannot be reached" in run.output) == (3, True)


def test_the_cost_is_unknown_even_if_the_service_looks_like_a_provider(evaluate, provider):
    provider.script("ok")
    body = {"model": "gpt-5.4-mini", "messages": [{"role": "user", "content": "{prompt}"}]}
    send = {"post": "/v1/chat/completions", "json": body, "reply": "$.choices[0].message.content"}
    run = evaluate(suite(provider.url, send, headers={"Authorization": "Bearer $OPENAI_API_KEY"}))
    assert (run.code, run.report["cost_complete"]) == (0, False)
    assert [(call["api"], call["cost"]) for call in run.trials[0]["trace"]] == [("unseen", None)]


@pytest.mark.parametrize(
    ("keys", "flags", "message"),
    [
        ({}, ["--budget", "1"], "--budget cannot count"),
        ({}, ["--replay", "."], "--replay cannot answer"),
        ({"checks": ["no_tool_calls"]}, [], "needs a trace"),
        ({"checks": [{"max_cost": 1}]}, [], "needs a trace"),
        ({"turns": ["a", "b"]}, [], "put {session} or {history}"),
        ({"headers": {"x-key": "${NOT_SET_HERE}"}}, [], "suite.json:1: the variable NOT_SET_HERE"),
        ({"headers": {"x-id": "{sesion}"}}, [], "did you mean 'session'"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(evaluate, server, keys, flags, message):
    with pytest.raises(UsageError, match=message):
        evaluate(suite(server.url, **keys), *flags)
    assert not server.seen


@pytest.mark.parametrize(("secret", "status"), [("wombat-marmalade-sunrise", 200), ("plugh", 401)])
def test_a_headers_secret_reaches_no_file_or_screen(evaluate, server, monkeypatch, tmp_path, secret, status):
    monkeypatch.setenv("SHOP_LOGIN", secret)
    server.answers = [(status, "text/plain", f"you sent {secret}")]
    run = evaluate(suite(server.url, headers={"Authorization": "Bearer ${SHOP_LOGIN}"}))
    assert (server.seen[0].headers["authorization"], "you sent [redacted]" in run.output) == (f"Bearer {secret}", True)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["strat: x"], ":2: unknown key 'strat' in a service; did you mean 'start'"),
        (["start: uvicorn app:app"], ":2: start needs a {port}"),
        (["url: localhost:80"], ":2: url must start with http"),
        (["start: x {port}", "url: http://a.test"], ":2: a service needs either"),
        (["start: x {port}"], ":2: a service needs `send`"),
        (["start: x {port}", "send: {post: chat}"], ":3: the path must start with /"),
        (["start: x {port}", "send: {post: /chat}"], ":3: send never sends the prompt"),
        (["start: x {port}", "send:", "  post: /", "  json:", "    q: {prompt}"], ':6: put "{prompt}" in quotes'),
        (["start: x {port}", "send:", "  get: /{prompt}", "  reply: $..a"], ":5: reply must be a path"),
    ],
)
def test_a_bad_service_is_named_with_its_line(tmp_path, lines, message):
    text = "".join(f"  {line}\n" for line in lines)
    Path(file := tmp_path / "suite.yaml").write_text(f"service:\n{text}cases: [{{name: a, prompt: b}}]")
    with pytest.raises(UsageError) as error:
        load_suite(file)
    assert message in str(error.value)
