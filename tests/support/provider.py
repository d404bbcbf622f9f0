"""A fake provider on loopback that keeps its own bill. It imports nothing from taximeter, so it can check it.

    provider.script(Failure(429), Reply(tools=[("calculator", {"expression": "6*7"})]), "It is 42.")
    provider.respond = lambda seen: f"You said {seen.prompt}"

Alone, from the tests folder: `python -m support.provider --latency 1` prints its URL and serves `GET /bill`.
"""

import argparse
import asyncio
import contextlib
import inspect
import json
import os
import socket
import threading
import zlib
from collections import deque
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit

from aiohttp import web
from support import provider_bedrock as bedrock
from support import provider_cohere, provider_embeddings, provider_formats, provider_gemini, provider_ollama
from support.provider_answers import GREETING, Drop, Failure, Reply, assistant, charge
from support.provider_requests import Seen
from support.provider_rules import complaint

__all__ = ["ANTHROPIC_KEY", "GREETING", "OPENAI_KEY", "Drop", "Failure", "FakeProvider", "Reply", "Seen", "assistant"]

ANTHROPIC_KEY = "sk-ant-fake-0123456789abcdefghijklmn"
OPENAI_KEY = "sk-fake-0123456789abcdefghijklmnopqr"
GEMINI_KEY = "gemini-fake-0123456789abcdefghijklmn"
VERTEX_TOKEN = "vertex-fake-0123456789abcdefghijklmn"
COHERE_KEY = "cohere-fake-0123456789abcdefghijklmn"
BEDROCK_TOKEN = "bedrock-fake-0123456789abcdefghijklm"
AWS_KEY_ID = "AKIAFAKE0123456789AB"
AWS_SECRET = "aws-fake-0123456789abcdefghijklmnopqrstu"
_BAD_KEY = {
    "gemini": "API key not valid. Please pass a valid API key.",
    "bedrock": "The security token included in the request is invalid.",
}
_FORMATS = {"gemini": provider_gemini, "ollama": provider_ollama, "cohere": provider_cohere}


class FakeProvider:
    """Serves the model APIs for the length of a `with` block. A reply is billed as soon as it is chosen.

    It speaks Anthropic's Messages (also on Bedrock and Vertex), Chat Completions, Responses, Gemini, Converse, Ollama
    and Cohere, and their embeddings and rerankings. `ollama_url` is the same server on another port, because a meter
    may take whatever goes to Ollama's address for free.
    """

    def __init__(self, latency=0.0, keep_requests=True):
        self.latency = latency
        self.gzip = False
        self.respond = assistant
        """Chooses each answer from a `Seen`. It runs on the server's event loop: to wait, be async."""
        self.keys = {ANTHROPIC_KEY, OPENAI_KEY, GEMINI_KEY, VERTEX_TOKEN, COHERE_KEY, BEDROCK_TOKEN, AWS_KEY_ID}
        """The keys that are accepted; None accepts any."""
        self.verify_signatures = False
        """Whether a signed Bedrock request is checked against `aws_secrets`, and not only for its key id."""
        self.aws_secrets = {AWS_KEY_ID: AWS_SECRET}
        self.deployments = {}
        """The model behind each made-up name, as on Azure."""
        self.complaint = complaint
        """Gives the reason for a 400 from a `Seen`, or None. A lenient gateway is `lambda seen: None`."""
        self.cache = None
        """A `PromptCache` makes the provider count tokens from each request, and cache as the real ones do."""
        self.requests = []
        self.bill = Decimal(0)
        self.billed_calls = 0
        self.in_flight = 0
        self.peak_in_flight = 0
        self._keep_requests = keep_requests
        self._script = deque()
        self._crash = None

    def script(self, *answers):
        """Queue answers, which go before those of `respond`."""
        self._script.extend(answers)

    @property
    def environment(self):
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_API_KEY": ANTHROPIC_KEY,
            "OPENAI_API_KEY": OPENAI_KEY,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GOOGLE_VERTEX_BASE_URL": self.url,
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "GEMINI_API_KEY": GEMINI_KEY,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.url,
            "ANTHROPIC_BEDROCK_BASE_URL": self.url,
            "AWS_ACCESS_KEY_ID": AWS_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "OLLAMA_HOST": self.ollama_url,
            "CO_API_URL": self.url,
            "CO_API_KEY": COHERE_KEY,
            # No client may look for the developer's cloud credentials, or ask a metadata address for any.
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
        }

    def __enter__(self):
        listeners = [socket.create_server(("127.0.0.1", 0), backlog=1024) for _ in range(2)]
        self.url, self.ollama_url = (f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners)
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listeners], name="fake-provider", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        if self._crash:
            raise self._crash

    def _run(self, listeners):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listeners))

    async def _serve(self, listeners):
        handlers = web.Server(self._handle, access_log=None, handler_cancellation=True)
        servers = [await self._loop.create_server(handlers, sock=listener, backlog=1024) for listener in listeners]
        await self._stopping.wait()
        for server in servers:
            server.close()
        for connection in handlers.connections:
            connection.force_close()
        await asyncio.sleep(0)

    async def _handle(self, request):
        if request.path == "/bill":
            totals = {"bill": f"{self.bill:f}", "billed_calls": self.billed_calls}
            return web.json_response(totals | {"peak_in_flight": self.peak_in_flight})
        seen = Seen.read(request.raw_path, request.headers, await request.content.read(), self.deployments)
        if self._keep_requests:
            self.requests.append(seen)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            return await self._answer(request, seen)
        except ConnectionError:
            return web.Response()
        except Exception as error:  # A broken responder must fail its test, not pass for an outage.
            self._crash = error
            return _refuse(seen, Failure(500, repr(error), headers={"x-should-retry": "false"}))
        finally:
            self.in_flight -= 1

    async def _answer(self, request, seen):
        if failure := self._objection(seen):
            return _refuse(seen, failure)
        if seen.api == "count_tokens":
            return web.json_response({"totalTokens" if seen.host else "input_tokens": Reply.input_tokens})
        answer, cached = await self._choose(seen), {}
        if isinstance(answer, Reply):
            if self.cache and seen.steps:
                answer, cached = self.cache.count(seen, answer)
            self.bill += charge(seen, answer)
            self.billed_calls += 1
        if wait := self.latency + getattr(answer, "delay", 0):
            await asyncio.sleep(wait)
        if cached:  # Only now, so that parallel first calls all write.
            self.cache.keep(cached)
        if isinstance(answer, Failure):
            return _refuse(seen, answer)
        if isinstance(answer, Drop):
            _hang_up(request)
        return await (self._stream if seen.stream else self._send)(request, seen, answer)

    def _objection(self, seen):
        if not seen.api:
            return Failure(404, f"no such endpoint: {seen.path}")
        if self.keys is not None and seen.host != "ollama" and _key(seen) not in self.keys:
            return Failure(
                {"gemini": 400, "bedrock": 403}.get(seen.host, 401), _BAD_KEY.get(seen.host, "invalid API key")
            )
        if self.verify_signatures and (key_id := bedrock.signing_key_id(seen)) and not self._signed(seen, key_id):
            return Failure(403, "The request signature we calculated does not match", "InvalidSignatureException")
        return Failure(400, reason) if (reason := self.complaint(seen)) else None

    def _signed(self, seen, key_id):
        return key_id in self.aws_secrets and bedrock.signature_holds(seen, self.aws_secrets[key_id])

    async def _choose(self, seen):
        if seen.api in ("embeddings", "rerank"):
            return Reply(input_tokens=8, output_tokens=0)
        answer = self._script.popleft() if self._script else self.respond(seen)
        if inspect.isawaitable(answer):
            answer = await answer
        return Reply(answer) if isinstance(answer, str) else answer

    async def _send(self, request, seen, reply):
        await _released(reply.hold)
        body = json.dumps(_whole(seen, reply)).encode()
        if self.gzip:
            body = zlib.compress(body, wbits=31)
        headers = self._headers("application/json")
        if seen.route.endswith("/invoke"):
            headers |= bedrock.token_headers(reply)
        if reply.cut:
            response = web.StreamResponse(headers=headers | {"content-length": str(len(body))})
            await response.prepare(request)
            await response.write(body[: len(body) // 2])
            _hang_up(request)
        return web.Response(body=body, headers=headers)

    async def _stream(self, request, seen, reply):
        content_type, chunks, opening = _streamed(seen, reply)
        if self.gzip:
            packer = zlib.compressobj(wbits=31)
            chunks = [packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks]
            chunks[-1] += packer.flush()
        response = web.StreamResponse(headers=self._headers(content_type))
        await response.prepare(request)
        await response.write(b"".join(chunks[:opening]))
        await _released(reply.hold)
        if reply.cut:
            _hang_up(request)
        await response.write_eof(b"".join(chunks[opening:]))
        return response

    def _headers(self, content_type):
        return {"content-type": content_type} | ({"content-encoding": "gzip"} if self.gzip else {})


def _key(seen):
    sent = [seen.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "api-key")]
    sent += [*parse_qs(urlsplit(seen.path).query).get("key", []), bedrock.signing_key_id(seen)]
    return next(filter(None, sent), seen.headers.get("authorization", "").removeprefix("Bearer "))


def _whole(seen, reply):
    others = {
        "converse": bedrock.converse,
        "embeddings": provider_embeddings.embeddings,
        "rerank": provider_embeddings.rerank,
    }
    return others.get(seen.api, _FORMATS.get(seen.api, provider_formats).whole)(seen, reply)


def _streamed(seen, reply):
    if seen.host == "bedrock":
        return (bedrock.converse_stream if seen.api == "converse" else bedrock.invoke_stream)(seen, reply)
    return _FORMATS.get(seen.api, provider_formats).stream(seen, reply)


def _refuse(seen, failure):
    headers = {name: str(value) for name, value in failure.headers.items()}
    if seen.host == "bedrock":
        writer = bedrock
        headers["x-amzn-errortype"] = f"{bedrock.error_type(failure)}:http://internal.amazon.com/coral/"
    elif seen.host == "vertex" and seen.api != "messages":
        writer = provider_gemini
    else:
        writer = _FORMATS.get(seen.host, provider_formats)
    return web.json_response(failure.body or writer.error(seen, failure), status=failure.status, headers=headers)


def _hang_up(request):
    if request.transport:
        request.transport.close()
    raise ConnectionAbortedError


async def _released(hold):
    while hold and not hold.is_set():
        await asyncio.sleep(0.005)


def main():
    parser = argparse.ArgumentParser(description="A fake model provider that keeps its own bill (GET /bill).")
    parser.add_argument("--latency", type=float, default=0, help="seconds before each answer")
    with FakeProvider(parser.parse_args().latency, keep_requests=False) as provider:
        provider.keys = None
        print(provider.url, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            threading.Event().wait()


if __name__ == "__main__":
    main()
