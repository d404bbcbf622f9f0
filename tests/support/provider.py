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
import socket
import threading
import zlib
from collections import deque
from decimal import Decimal

from aiohttp import web
from support import provider_formats as formats
from support.provider_answers import GREETING, Drop, Failure, Reply, assistant, charge
from support.provider_requests import Seen, complaint

__all__ = ["ANTHROPIC_KEY", "GREETING", "OPENAI_KEY", "Drop", "Failure", "FakeProvider", "Reply", "Seen", "assistant"]

ANTHROPIC_KEY = "sk-ant-fake-0123456789abcdefghijklmn"
OPENAI_KEY = "sk-fake-0123456789abcdefghijklmnopqr"
_APIS = {
    "/messages": "messages",
    "/messages/count_tokens": "count_tokens",
    "/chat/completions": "chat",
    "/responses": "responses",
    "/responses/compact": "compact",
    "/embeddings": "embeddings",
}


class FakeProvider:
    """Serves Anthropic Messages, Chat Completions and Responses. A reply is billed as soon as it is chosen."""

    def __init__(self, latency=0.0, keep_requests=True):
        self.latency = latency
        self.gzip = False
        self.respond = assistant
        """Chooses each answer from a `Seen`. It runs on the server's event loop: to wait, be async."""
        self.keys = {ANTHROPIC_KEY, OPENAI_KEY}
        """The keys that are accepted; None accepts any."""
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
        }

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listener], name="fake-provider", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        if self._crash:
            raise self._crash

    def _run(self, listener):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener):
        handlers = web.Server(self._handle, access_log=None, handler_cancellation=True)
        server = await self._loop.create_server(handlers, sock=listener, backlog=1024)
        await self._stopping.wait()
        server.close()
        for connection in handlers.connections:
            connection.force_close()
        await asyncio.sleep(0)

    async def _handle(self, request):
        if request.path == "/bill":
            totals = {"bill": f"{self.bill:f}", "billed_calls": self.billed_calls}
            return web.json_response(totals | {"peak_in_flight": self.peak_in_flight})
        seen = await _read(request)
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
            return web.json_response({"input_tokens": Reply.input_tokens})
        answer = await self._choose(seen)
        if isinstance(answer, Reply):
            self.bill += charge(seen.model, answer)
            self.billed_calls += 1
        if wait := self.latency + getattr(answer, "delay", 0):
            await asyncio.sleep(wait)
        if isinstance(answer, Failure):
            return _refuse(seen, answer)
        if isinstance(answer, Drop):
            _hang_up(request)
        return await (self._stream if seen.stream else self._send)(request, seen, answer)

    def _objection(self, seen):
        if not seen.api:
            return Failure(404, f"no such endpoint: {seen.path}")
        key = seen.headers.get("x-api-key") or seen.headers.get("authorization", "").removeprefix("Bearer ")
        if self.keys is not None and key not in self.keys:
            return Failure(401, "invalid API key")
        return Failure(400, reason) if (reason := complaint(seen)) else None

    async def _choose(self, seen):
        if seen.api == "embeddings":
            return Reply(input_tokens=8, output_tokens=0)
        answer = self._script.popleft() if self._script else self.respond(seen)
        if inspect.isawaitable(answer):
            answer = await answer
        return Reply(answer) if isinstance(answer, str) else answer

    async def _send(self, request, seen, reply):
        await _released(reply.hold)
        body = json.dumps(formats.whole(seen, reply)).encode()
        if self.gzip:
            body = zlib.compress(body, wbits=31)
        headers = self._headers("application/json")
        if reply.cut:
            response = web.StreamResponse(headers=headers | {"content-length": str(len(body))})
            await response.prepare(request)
            await response.write(body[: len(body) // 2])
            _hang_up(request)
        return web.Response(body=body, headers=headers)

    async def _stream(self, request, seen, reply):
        chunks, opening = formats.events(seen, reply)
        if self.gzip:
            packer = zlib.compressobj(wbits=31)
            chunks = [packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks]
            chunks[-1] += packer.flush()
        response = web.StreamResponse(headers=self._headers("text/event-stream; charset=utf-8"))
        await response.prepare(request)
        await response.write(b"".join(chunks[:opening]))
        await _released(reply.hold)
        if reply.cut:
            _hang_up(request)
        await response.write_eof(b"".join(chunks[opening:]))
        return response

    def _headers(self, content_type):
        return {"content-type": content_type} | ({"content-encoding": "gzip"} if self.gzip else {})


async def _read(request):
    api = next((api for ending, api in _APIS.items() if request.path.endswith(ending)), "")
    try:
        body = json.loads(await request.content.read())
    except ValueError:
        body = {}
    return Seen(api, request.path_qs, request.headers, body if isinstance(body, dict) else {})


def _refuse(seen, failure):
    headers = {name: str(value) for name, value in failure.headers.items()}
    return web.json_response(formats.error(seen, failure), status=failure.status, headers=headers)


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
