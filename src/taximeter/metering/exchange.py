"""The pipeline: one HTTP exchange with a provider becomes one priced `Call`.

A transport calls `begin`, waits while `hold` says so, sends the request unless there is an `answer`, and then shows the
response to `respond`, `feed` and `finish`, with `expect_chunk` before each read. If it gets no whole response it calls
`fail` or `abandon`.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from taximeter.metering import calls
from taximeter.metering.admission import Admission
from taximeter.metering.backoff import retry_after
from taximeter.metering.incoming import Incoming
from taximeter.metering.outgoing import Outgoing
from taximeter.metering.provider_errors import RequestResult
from taximeter.metering.recorder import Recorder
from taximeter.metering.recording import Answer
from taximeter.metering.scope import Scope
from taximeter.records import COMPACTOR, Call, SavedResponse, Stop
from taximeter.records.call import new_call_id
from taximeter.redaction import redact
from taximeter.wire.edits import error_body
from taximeter.wire.shapes import Fault, ParsedResponse, Price

REWRITTEN_HEADERS = ("content-encoding", "content-length")

_SUBAGENT_HEADER = "x-claude-code-agent-id"
_POLL_SECONDS = 0.02
_LONGEST_NAP = 0.2


def begin(scope: Scope, method: str, url: str, headers: Mapping[str, str], content: bytes) -> "Exchange | None":
    """None for traffic that the pipeline leaves alone."""
    try:
        request = Outgoing.recognise(method, url, headers, content, scope.meter.bodies)
        if request is None or not (
            request.endpoint.billable or scope.meter.recording or scope.meter.limits.handles_errors
        ):
            return None
        return Exchange(scope, request)
    except Exception as error:
        # A fault in the meter must not break the agent, nor let a trial pass on half a trace.
        scope.meter.note_problem(f"taximeter could not meter a request: {error!r}")
        scope.meter.finished(scope.meter.place_call(Call(error=repr(error), complete=False), named=True))
        if scope.meter.replaying or scope.meter.withholds:
            raise
        return None


class Exchange:
    """One request and its response, from when a transport sees it until its `Call` is in the trial's meter."""

    def __init__(self, scope: Scope, request: Outgoing) -> None:
        self.answer: Answer | None = None
        self.parsed: ParsedResponse | None = None
        """Of a whole response, once the agent may have it."""
        self._scope, self._meter, self._request = scope, scope.meter, request
        self._pricer = scope.pricer or scope.meter.limits.pricer
        self._began_at = self._sent_at = time.monotonic()
        self._incoming: Incoming | None = None
        self._withheld: list[bytes] | None = [] if scope.meter.withholds and scope.role == "agent" else None
        self._live = self._settled = self._held = self._cleared = self._expects_chunk = False

        self._hides_usage = scope.stream_usage and self._meter.limits.stream_usage and request.ask_for_usage()
        is_readable = request.endpoint.api and isinstance(request.body, dict)
        self._interceptors = scope.meter.interceptors if scope.role == "agent" else ()
        for interceptor in self._interceptors:
            if not is_readable and request.endpoint.api:
                self._meter.note_problem("a request whose body is not JSON could not be changed as this trial asks")
            elif request.endpoint.api:
                request.replace_body(interceptor.change_results(request.endpoint.api, request.body))
        self._recorder = Recorder(self._meter, request)
        self._call = self._open_call(self._recorder.reusable_id or new_call_id())
        budget = self._meter.limits.budget
        self._admission = Admission(budget, scope, request) if budget else None
        self._find_answer()

    @property
    def edited_body(self) -> bytes | None:
        """In the content-encoding of the caller's own body."""
        return self._request.edited_content

    @property
    def rewrites(self) -> bool:
        """The transport must drop `REWRITTEN_HEADERS` from the response."""
        return bool(self._incoming and self._incoming.rewrites)

    @property
    def awaits_usage(self) -> bool:
        """Only the end of the stream is to come, so a transport should read on to it if the caller leaves now."""
        return bool(not self._settled and self._incoming and self._incoming.awaits_usage)

    @property
    def unread_for(self) -> float:
        """How long the caller has left the response open without asking for more of it."""
        return 0.0 if self._expects_chunk else self.silent_for

    @property
    def unanswered_for(self) -> float:
        return 0.0 if self._incoming else time.monotonic() - self._sent_at

    @property
    def silent_for(self) -> float:
        """How long a response that has begun has sent nothing."""
        return time.monotonic() - self._incoming.last_chunk_at if self._incoming else 0.0

    def hold(self, *, blocks_loop: bool = False) -> float:
        """Seconds to wait before asking again. At 0 the request may leave, or has an `answer`."""
        meter, limits = self._meter, self._meter.limits
        if self.answer or not self._request.endpoint.billable:
            return 0
        if self._held:
            meter.clock.excuse(self._began_at)
        if meter.has_ended_for(self._scope.role):
            return self._refuse("this trial has ended")
        if limits.stop:
            return self._refuse(limits.stop)
        if delay := limits.backoff.delay(self._request.host):
            self._held = True
            return min(delay, _LONGEST_NAP)
        grant = self._admission.ask(self._call, self, blocks_loop=blocks_loop) if self._admission else "go"
        if grant == "wait":
            self._held = True
            return _POLL_SECONDS
        if isinstance(grant, Stop):
            return self._refuse(grant)
        self._leave()
        return 0

    def refuse(self, reason: str) -> None:
        """Answer the request with an error instead of sending it, and make its trial an ERROR."""
        self._meter.note_problem(reason)
        self._refuse(reason)

    def respond(self, status: int, headers: Mapping[str, str]) -> None:
        if not self._settled:
            api, url = self._request.endpoint.api, self._request.url
            self._incoming = Incoming(api, status, headers, hide_usage=self._hides_usage, url=url)

    def expect_chunk(self) -> None:
        """The caller is waiting for more of the response, so any silence from now on is the provider's."""
        self._expects_chunk = True

    def feed(self, chunk: bytes) -> bytes:
        """Returns the bytes to pass on."""
        if self._incoming is None:
            # An answer that comes after its trial has ended was never vetted.
            return chunk if self._withheld is None or self.answer else b""
        passed, self._expects_chunk = self._incoming.feed(chunk), False
        if self._withheld is not None:
            self._withheld.append(passed)
            return b""
        if self._incoming.ended:
            self._settle()  # before the agent sees the last event and acts on it
        return passed

    def finish(self) -> bytes:
        """The response is whole. Returns the last bytes to pass on."""
        self._settle()
        if self._incoming is None or (self._withheld is not None and not self._cleared):
            return b""
        return b"".join([*(self._withheld or ()), self._incoming.rest()])

    def fail(self, reason: str, *, sent: bool) -> None:
        """The connection broke. A request that was never `sent` is free; any other may have been billed."""
        self._settle(cut=True, broken=Fault("transient", reason), sent=sent)

    def abandon(self) -> None:
        """The caller has stopped listening. Does nothing after `finish` or `fail`."""
        if self._held and not (self._live or self._settled or self._meter.has_ended_for(self._scope.role)):
            self._settled = True
            self._meter.errors.note_impatience(self._recorder.key)
        self._settle(cut=True)

    def _open_call(self, call_id: str) -> Call:
        request, meter, api = self._request, self._meter, self._request.endpoint.api
        if not request.endpoint.billable:
            return Call()
        agent = COMPACTOR if request.endpoint.compacts else None
        prompt = meter.read_prompt(request)
        agent_id = request.headers.get(_SUBAGENT_HEADER)
        call = calls.opened(
            self._scope, request.api_name, prompt, call_id=call_id, agent=agent, agent_id=agent_id, gaps=request.gaps
        )
        if request.sensitive:
            meter.note_secret(call_id)
        for interceptor in self._interceptors:
            if api and not request.gaps and (body := interceptor.edit(api, request.body, call)) != request.body:
                request.replace_body(body)
                meter.note_edit(call_id, request.prompt())
        return call

    def _find_answer(self) -> None:
        if self._meter.agent_stopped and self._scope.role == "agent":
            return  # It is refused when it asks to leave, and is no replay miss.
        self.answer = self._recorder.take_answer()
        if self._recorder.was_redacted:
            self._call = replace(self._call, gaps=(*self._call.gaps, "redacted"))
        if self.answer is None and self._meter.replaying:
            if self._request.endpoint.billable:
                self._meter.note_problem(self._recorder.explain_miss())
            self._refuse("this request is not on the cassette")

    def _refuse(self, reason: str | Stop) -> float:
        if isinstance(reason, Stop):
            self._meter.halt(reason)
            reason = reason.message
        headers = {"content-type": "application/json", "x-should-retry": "false"}
        body = error_body(self._request.endpoint.api, f"taximeter: {reason}", self._request.url)
        self.answer = Answer(400, headers, body)
        self._settled = True
        return 0

    def _leave(self) -> None:
        meter = self._meter
        if outage := meter.errors.outages.get(self._recorder.key):
            meter.clock.excuse(outage.since)
        if self._held:
            self._call = replace(self._call, started_at=time.time())
        self._live, self._sent_at = True, time.monotonic()
        meter.started(self._call, self)

    def _settle(self, *, cut: bool = False, broken: Fault | None = None, sent: bool = True) -> None:
        with self._meter.lock:
            if self._settled or not (self._live or self._incoming or broken):
                return
            self._settled = True
            parsed = self._incoming.parsed(cut=cut) if self._incoming else ParsedResponse(complete=False)
            fault = parsed.fault or (None if parsed.complete else broken or self._garbled(parsed, cut))
            if not self._request.endpoint.billable:
                if self._scope.attribution == "exact" and not self._recorder.recorded:
                    self._keep(parsed, fault, None)
                    self._meter.errors.note_free_request(self._result(fault))
                return
            call = self._closed_call(parsed, fault, sent=sent)
            self._meter.finished(call, self._keep(parsed, fault, call), self)
            if self._live:
                self._account(call, fault)
            if not cut:
                self._meter.vet(parsed, call)
            self._cleared = not cut and not self._meter.has_ended_for(call.role)
            if self._cleared and parsed.complete:
                self.parsed = parsed

    def _garbled(self, parsed: ParsedResponse, cut: bool) -> Fault | None:
        # Some hosts end a good stream after its stop reason, without the final event.
        if cut or not self._incoming or self._incoming.unreadable or parsed.raw_stop_reason:
            return None
        return Fault("transient", "the response ended before it was whole")

    def _closed_call(self, parsed: ParsedResponse, fault: Fault | None, *, sent: bool) -> Call:
        incoming, reused = self._incoming, self._recorder.reused
        rejected = incoming.status >= 300 if incoming else not sent
        error = fault.message if fault else None
        if not error and not parsed.complete:
            unreadable = incoming and incoming.unreadable
            error = f"taximeter could not read the response: {unreadable}" if unreadable else "the response was cut"
        ended_at = incoming.last_chunk_at if incoming and parsed.complete else time.monotonic()
        seconds = reused.seconds if reused else ended_at - self._sent_at
        if reused:
            self._meter.clock.charge(seconds)  # Or a second attempt would pass a time limit by accident.
        first_chunk_at = incoming.first_chunk_at if incoming and incoming.is_stream else None
        return calls.answered(
            self._call,
            parsed,
            Price(cost=Decimal(0)) if rejected else self._price(parsed),
            status=incoming.status if incoming else None,
            error=error and redact(error),
            rejected=rejected,
            replayed=reused.replayed if reused else self._recorder.recorded is not None,
            seconds=seconds,
            first_chunk_seconds=first_chunk_at and first_chunk_at - self._sent_at,
        )

    def _price(self, parsed: ParsedResponse) -> Price:
        if reused := self._recorder.reused:
            return calls.price_of(reused)
        model, recorded = self._call.model, self._recorder.recorded and self._recorder.recorded.price
        if recorded and self._pricer.keeps(recorded, model, parsed.model):
            return recorded
        url, at, provider = self._request.url, self._call.started_at, self._scope.provider
        if (api := self._request.endpoint.api) is None:
            return self._pricer.price_unread(parsed.usage, url=url, model=model, provider=provider)
        return self._pricer.price(parsed, url=url, api=api, requested_model=model, at=at, provider=provider)

    def _keep(self, parsed: ParsedResponse, fault: Fault | None, call: Call | None) -> SavedResponse | None:
        if (incoming := self._incoming) is None:
            return None
        # Half an answer is worth replaying only if it was the agent that stopped reading.
        interrupted = self._meter.has_ended_for(self._scope.role) and not parsed.complete
        again = not (interrupted or incoming.unreadable or (fault and fault.kind != "request"))
        return self._recorder.keep(incoming, parsed, call, again=again)

    def _account(self, call: Call, fault: Fault | None) -> None:
        meter = self._meter
        if self._admission:
            self._admission.settle(call, interrupted=bool(fault) or meter.has_ended_for(call.role))
        if fault or self._incoming:
            meter.errors.note(self._result(fault))

    def _result(self, fault: Fault | None) -> RequestResult:
        request, incoming = self._request, self._incoming
        status, wait = incoming.status if incoming else None, None
        if fault and incoming and (wait := retry_after(incoming.headers)) is None:
            wait = fault.retry_after
        key, api = self._recorder.key, request.endpoint.api
        return RequestResult(key, api, request.url, request.host, self._sent_at, status, fault, wait)
