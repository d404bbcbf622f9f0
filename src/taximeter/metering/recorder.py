"""Finds the answer that a request already has, and keeps a new one for a replay, a retry or `--resume`."""

from dataclasses import replace

from taximeter.metering import calls
from taximeter.metering.incoming import Incoming
from taximeter.metering.outgoing import Outgoing
from taximeter.metering.recording import Answer, Recorded
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, SavedResponse
from taximeter.redaction import REDACTED, holds_secret, redact, redact_url
from taximeter.wire.hosts import address_of
from taximeter.wire.shapes import ParsedResponse

_INPUT_COUNT, _OUTPUT_COUNT = "x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count"
_KEPT_HEADERS = ("content-type", "location", "x-amzn-errortype")
_SAVED_TYPES = ("json", "event-stream", "eventstream")
_NOT_RECORDED = (
    "replay miss: this call was not recorded, because its stream spelled out a key, which no cassette may hold; "
    "keep the key out of the prompt, or record the call without streaming"
)


class Recorder:
    """One request's dealings with its trial's recording and saved responses. It lasts as long as the exchange.

    Make it once the request is as the agent is taken to have written it, since that is what it is known by.
    """

    def __init__(self, meter: TrialMeter, request: Outgoing) -> None:
        self._meter, self._request = meter, request
        self.key, self._identity = meter.keys.keyed(request.identity()) if meter.needs_keys else ("", {})
        """Empty when nothing could use a key."""
        self._reusable = meter.take_reusable(self.key, self._identity)
        self.reused: Call | None = None
        """The call of an earlier attempt that paid for the answer."""
        self.recorded: Recorded | None = None
        self.was_redacted = False
        """The agent is given an answer from which a key was cut out."""
        self._is_unrecordable = False

    @property
    def reusable_id(self) -> str | None:
        return self._reusable[0].id if self._reusable else None

    def take_answer(self) -> Answer | None:
        """What an earlier attempt paid for, or else what the recording has."""
        found = self._take_recorded()
        self._is_unrecordable = bool(found and found.held_a_key)
        self.recorded = None if self._is_unrecordable else found
        answer = self.recorded.answer if self.recorded else None
        if self._reusable:
            self.reused, saved = self._reusable
            answer = Answer(200, {"content-type": saved.content_type, **self._usage_headers(self.reused)}, saved.body)
        self.was_redacted = bool(answer and REDACTED.encode() in answer.body)
        return answer

    def explain_miss(self) -> str:
        assert self._meter.recording
        return _NOT_RECORDED if self._is_unrecordable else self._meter.recording.explain_miss(self._identity)

    def keep(
        self, incoming: Incoming, parsed: ParsedResponse, call: Call | None, *, again: bool
    ) -> SavedResponse | None:
        """Record a response that is worth having `again`, and return it if a retry or `--resume` may reuse it."""
        answer, sensitive = _without_keys(incoming, parsed)
        if sensitive and call:
            self._meter.note_secret(call.id)
        if not (again and self.key):
            return None
        if (recording := self._meter.recording) and not self.recorded:
            entry = Recorded(self._identity, answer or Answer(incoming.status, {}, b""), held_a_key=answer is None)
            recording.add(
                replace(entry, price=calls.price_of(call), agent=call.agent, role=call.role) if call else entry
            )
        if not (answer and answer.status == 200 and call and call.complete) or call.error or call.replayed:
            return None
        content_type = answer.headers.get("content-type", "")
        is_saved = any(kind in content_type for kind in _SAVED_TYPES)
        return SavedResponse(self.key, content_type, answer.body) if is_saved else None

    def _take_recorded(self) -> Recorded | None:
        if not (recording := self._meter.recording):
            return None
        found = recording.take(self.key, self._identity)
        if found is None and (older := self._request.older_identity()):
            return recording.take(*self._meter.keys.keyed(older))
        return found

    def _usage_headers(self, call: Call) -> dict[str, str]:
        """For some of Bedrock's models, the headers were all that gave the counts."""
        address = address_of(self._request.url)
        if address.platform() != "bedrock" or not address.path.endswith("/invoke") or call.input_tokens is None:
            return {}
        uncached = call.input_tokens - (call.cache_read_tokens or 0) - (call.cache_write_tokens or 0)
        return {_INPUT_COUNT: str(uncached), _OUTPUT_COUNT: str(call.output_tokens or 0)}


def _without_keys(incoming: Incoming, parsed: ParsedResponse) -> tuple[Answer | None, bool]:
    """The response as it may be written down, if it may, and whether it held a key."""
    headers = {
        name: redact_url(value)
        for name, value in incoming.headers.items()
        if name in _KEPT_HEADERS or name.endswith("-token-count")
    }
    body = incoming.body
    text = body.decode(errors="replace")
    if not (_speaks_a_key(parsed) or holds_secret(text)):
        return Answer(incoming.status, headers, body), False
    if "amazon.eventstream" in incoming.content_type:
        return None, True  # Its frames have lengths and checksums.
    answer = Answer(incoming.status, headers, redact(text).encode())
    # A key that is split over several events is still there.
    again = Incoming.of_whole(incoming.api, incoming.url, answer.status, headers, answer.body)
    return None if _speaks_a_key(again.parsed(cut=False)) else answer, True


def _speaks_a_key(parsed: ParsedResponse) -> bool:
    tools = [(each.arguments, each.result) for each in (*parsed.message.tool_calls, *parsed.provider_tool_calls)]
    return holds_secret(f"{parsed.message.text}\n{parsed.reasoning}\n{tools}")
