"""Each platform's own client raises on one of our refusals, shows its message, and does not send the request again."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from taximeter.wire.edits import error_body

MESSAGE = "taximeter: the budget is spent"


@pytest.fixture
def refusing():
    """A server's URL, and the paths that it was asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            paths.append(self.path)
            body = error_body(None, MESSAGE, self.path)
            self.send_response_only(400)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


def test_botocore(provider, refusing):
    import botocore.session

    url, paths = refusing
    client = botocore.session.Session().create_client("bedrock-runtime", endpoint_url=url)
    for send in (
        client.converse,
        client.converse_stream,
        lambda modelId: client.invoke_model(modelId=modelId, body="{}"),
    ):
        with pytest.raises(client.exceptions.ValidationException, match=MESSAGE):
            send(modelId="m")
    client.close()
    assert len(paths) == 3


def test_google(provider, refusing):
    from google import genai

    url, paths = refusing
    with genai.Client(http_options={"base_url": url, "retry_options": {"attempts": 3}}) as client:
        for send in (client.models.generate_content, client.models.embed_content):
            with pytest.raises(genai.errors.ClientError) as raised:
                send(model="m", contents="Hi")
            assert raised.value.message == MESSAGE
    assert len(paths) == 2


def test_ollama_and_cohere(refusing):
    import cohere
    import ollama

    url, paths = refusing
    with ollama.Client(host=url) as client, pytest.raises(ollama.ResponseError) as raised:
        client.chat(model="m")
    assert raised.value.error == MESSAGE
    with cohere.ClientV2("key", base_url=url) as client, pytest.raises(cohere.BadRequestError, match=MESSAGE):
        client.chat(model="m", messages=[])
    assert len(paths) == 2
