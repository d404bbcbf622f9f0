"""Reads a folder of cassettes as the calls that were recorded, without running any agent."""

from pathlib import Path

from taximeter.errors import UsageError
from taximeter.metering import calls
from taximeter.metering.cassettes.files import CassetteFiles
from taximeter.metering.incoming import Incoming
from taximeter.metering.limits import RunLimits
from taximeter.metering.outgoing import Outgoing
from taximeter.metering.recording import Recorded
from taximeter.metering.scope import Scope
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import MAIN, Call
from taximeter.records.call import Gap, new_call_id
from taximeter.wire.endpoints import api_at
from taximeter.wire.shapes import Endpoint, ParsedResponse


def read_cassettes(folder: Path) -> dict[str, dict[int, list[Call]]]:
    """Each case's trials by number, as calls with their recorded prices, tool results and subagents.

    A cassette has no timings and no verdicts. Format 1 does not say which calls were a judge's.
    """
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder of cassettes")
    files = CassetteFiles(folder)
    cases = sorted(map(files.read, files.case_paths()), key=lambda case: case[0])
    return {name: {number: _calls(entries) for number, entries in trials.items()} for name, trials in cases}


def _calls(entries: list[Recorded]) -> list[Call]:
    meter = TrialMeter(RunLimits())
    for entry in entries:
        if entry.price is None:
            continue  # It went to a free endpoint, such as one that counts tokens.
        path, body, answer = entry.request["path"], entry.request.get("body"), entry.answer
        api = api_at(path, body) if isinstance(body, dict) else None
        request = Outgoing(Endpoint(api), "POST", path, {}, body, size=0, sensitive=False)
        lacks: dict[Gap, bool] = {"request": entry.lacks_a_part, "reply": entry.held_a_key, "tools": entry.held_a_key}
        call = calls.opened(
            Scope(meter, role=entry.role),
            request.api_name,
            meter.read_prompt(request),
            call_id=new_call_id(),
            agent=None if entry.agent == MAIN else entry.agent,
            gaps=tuple(gap for gap, lacking in lacks.items() if lacking),
        )
        incoming = Incoming.of_whole(api, path, answer.status, answer.headers, answer.body)
        parsed = ParsedResponse() if entry.held_a_key else incoming.parsed(cut=False)
        error, rejected = parsed.fault.message if parsed.fault else None, answer.status >= 300
        meter.finished(
            calls.answered(
                call, parsed, entry.price, status=answer.status, error=error, rejected=rejected, replayed=True
            )
        )
    return meter.calls()
