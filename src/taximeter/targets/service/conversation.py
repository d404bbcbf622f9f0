"""One conversation with a service, over HTTP."""

import asyncio
import os
import re
import uuid
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import aiohttp
from yarl import URL

from taximeter.errors import AgentError, UsageError
from taximeter.evals.service import Service, ServiceRequest, placeholders_in
from taximeter.metering.claims import Claim
from taximeter.metering.trial_meter import TrialMeter
from taximeter.redaction import REDACTED, learn, learn_request
from taximeter.targets.service.requests import FilledRequest, Placeholders
from taximeter.targets.service.responses import as_text, excerpt, text_of, value_in
from taximeter.wire.hosts import address_of

_CONNECT_SECONDS = 10.0
# The request did not fit the service, so the agent never saw it.
_MISDIRECTED = (*range(300, 400), 401, 403, 404, 405, 407, 415, 422)
# In front of a deployed service, these come from its gateway.
_UNAVAILABLE = (408, 429, 502, 503, 504)
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie|pass")


class Conversation:
    """Holds one trial's session id, cookies and history. `base` is the URL of the service, or of its instance."""

    def __init__(
        self, service: Service, base: str, names: Mapping[str, str], variables: Mapping[str, str], meter: TrialMeter
    ) -> None:
        self._service, self._base, self._meter = service, base, meter
        self._variables = ChainMap(dict(variables), os.environ)
        self._history: list[dict[str, str]] = []
        self._names: dict[str, Any] = {**names, "session": str(uuid.uuid4()), "history": self._history}
        self._opening = service.session
        self._secrets = learn_secrets(service, variables)
        self._reached = False
        self.is_waiting = False
        """The last request got no whole response, so the service may still be at work on it."""
        self._cookies = aiohttp.CookieJar(unsafe=True)  # Otherwise an IP address may set none.

    async def send(self, prompt: str) -> str:
        self._names["prompt"] = prompt
        if opening := self._opening:
            value = await self._request(opening)
            self._opening = None
            self._names |= {} if opening.pick is None else {"session": value}
        reply = as_text(await self._request(self._service.send))
        self._history += [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
        return reply

    def without_secrets(self, text: str) -> str:
        """Also without those that are too short for `redact` to tell from words."""
        for secret in self._secrets:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", REDACTED, text)
        return text

    async def _request(self, request: ServiceRequest) -> Any:
        filled, self._reached = Placeholders(self._names, self._variables).request(request), False
        self.is_waiting = True
        try:
            return await self._exchange(request, filled)
        except AgentError as error:
            raise AgentError(self.without_secrets(str(error))) from None
        except (aiohttp.ClientError, OSError) as error:
            # The text of a response error holds the whole URL.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            what = "broke off its response" if self._reached else "cannot be reached"
            message = self.without_secrets(f"the service {what}: {excerpt(cause or type(error).__name__)}")
            raise self._no_verdict(message) if self._service.url else AgentError(message) from None
        except asyncio.CancelledError:
            if self._service.url and not self._reached:
                self._no_verdict("the service cannot be reached: there was no connection when the trial ended")
            raise

    async def _exchange(self, request: ServiceRequest, filled: FilledRequest) -> Any:
        url = str(URL(self._base)).rstrip("/") + filled.target
        learn_request(url, {name: text for name, text in request.headers.items() if "{" not in text})
        tracing = aiohttp.TraceConfig()
        tracing.on_request_headers_sent.append(self._note_reached)
        client = aiohttp.ClientSession(
            cookie_jar=self._cookies,
            timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS),
            trace_configs=[tracing],
            trust_env=not address_of(url).is_local(),
        )
        # This is no model call, even if the service has the path and the format of a provider's API.
        with Claim(address_of(url), filled.body or b"", metered=True):
            async with (
                client,
                # A redirect could take the headers to another host.
                client.request(
                    request.method,
                    URL(url, encoded=True),
                    headers=filled.headers,
                    data=filled.body,
                    allow_redirects=False,
                ) as response,
            ):
                try:
                    if response.status < 300:
                        return await value_in(response, request)
                    detail = excerpt(response.headers.get("location") or await text_of(response))
                finally:
                    self.is_waiting = not response.content.is_eof()
        message = f"the service answered {request.method} {request.path} with {response.status}: {detail}"
        if response.status in _MISDIRECTED or (self._service.url and response.status in _UNAVAILABLE):
            raise self._no_verdict(message)
        raise AgentError(message)

    async def _note_reached(self, *details: object) -> None:
        self._reached = True

    def _no_verdict(self, message: str) -> AgentError:
        """The meter's problem makes the trial an ERROR, where the exception alone would be the agent's FAIL."""
        self._meter.note_problem(self.without_secrets(message))
        return AgentError(message)


def base_url(service: Service, variables: Mapping[str, str]) -> str:
    """The service's `url`, with its variables filled in."""
    url = Placeholders({}, ChainMap(dict(variables), os.environ)).text(service.url or "")
    try:
        if (parsed := URL(url)).scheme in ("http", "https") and parsed.host and not parsed.query_string:
            return url
    except ValueError:
        pass
    raise UsageError("the service's url must be http:// or https://, a host and perhaps a port and a path")


def learn_secrets(service: Service, variables: Mapping[str, str]) -> list[str]:
    """Whatever a header takes from the environment may be a key. Returns those that surely are."""
    secrets = []
    for request in service.requests:
        for header, template in request.headers.items():
            for name in placeholders_in(template, "variable"):
                value = variables.get(name, os.environ.get(name, "")).strip()
                if (is_secret := _SECRET_HEADER.search(f"{header} {name}".lower())) or name not in variables:
                    learn(value)
                secrets += [value] if is_secret and value else []
    return secrets
