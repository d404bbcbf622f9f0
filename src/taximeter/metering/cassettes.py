"""Cassette files: one readable JSON file per case, holding a tape per trial."""

import base64
import contextlib
import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from taximeter.errors import UsageError
from taximeter.metering.recording import Answer, Recorded, TrialRecording
from taximeter.records import TrialId, decimal_text
from taximeter.wire.shapes import Price

FORMAT = 1

Mode = Literal["replay", "record", "afresh"]


class Cassettes:
    def __init__(self, folder: Path, mode: Mode) -> None:
        self._folder = folder.absolute()  # an agent may change the working folder
        self._shown = folder
        self.mode = mode
        self.problem: str | None = None
        """Why something could not be recorded. The run goes on, since its calls are paid for."""
        if mode == "replay" and not folder.is_dir():
            raise UsageError(f"{folder}: no such folder of cassettes; make one with --record {folder}")
        if mode != "replay":
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UsageError(f"{folder}: cannot record here: {error.strerror}") from None

    def check(self, case: str) -> None:
        """Raise UsageError now if the case's cassette cannot be read."""
        if self.mode != "afresh":
            self._read(case)

    def recording(self, trial_id: TrialId, ignore: Sequence[re.Pattern[str]]) -> TrialRecording:
        trials = {} if self.mode == "afresh" else self._read(trial_id.case)
        absence = f"{self._shown / self._path(trial_id.case).name} has no trial {trial_id.trial}"
        if not trials:
            absence = f"{self._shown} has no cassette for this case"
        return TrialRecording(trials.get(trial_id.trial, ()), ignore, self.mode == "replay", absence)

    def save(self, trial_id: TrialId, recording: TrialRecording, *, whole: bool) -> None:
        """A `whole` trial replaces its recording. One that was cut short only adds to it."""
        if self.mode == "replay":
            return
        entries = recording.played if whole else [*recording.played, *recording.unplayed]
        if {id(entry) for entry in entries} == {id(entry) for entry in recording.recorded} and (entries or not whole):
            return
        try:
            trials = self._read(trial_id.case)
        except UsageError:
            trials = {}  # only when recording afresh: otherwise `check` has refused it
        trials[trial_id.trial] = [entry for entry in entries if not entry.held_a_key]
        if any(trials.values()) or self._path(trial_id.case).exists():
            self._write(trial_id.case, trials)

    def _path(self, case: str) -> Path:
        plain = unicodedata.normalize("NFKD", case).encode("ascii", "ignore").decode().lower()
        slug = re.sub(r"[^a-z0-9]+", "-", plain)[:60].strip("-") or "case"
        digest = hashlib.sha256(case.encode(errors="surrogatepass")).hexdigest()[:8]
        return self._folder / f"{slug}-{digest}.json"

    def _read(self, case: str) -> dict[int, list[Recorded]]:
        path = self._path(case)
        try:
            data = json.loads(path.read_bytes())
            version = data["format"]
            if version == FORMAT:
                return {int(n): [_decoded(entry) for entry in entries] for n, entries in data["trials"].items()}
        except FileNotFoundError:
            return {}
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}:{error.lineno}: not a cassette ({error.msg}); restore or delete it") from None
        except (OSError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
            raise UsageError(
                f"{path}: not a cassette ({type(error).__name__}: {error}); restore or delete it"
            ) from None
        raise UsageError(f"{path}: cassette format {version} is newer than this taximeter reads; upgrade taximeter")

    def _write(self, case: str, trials: dict[int, list[Recorded]]) -> None:
        encoded = {str(number): [_encoded(entry) for entry in trials[number]] for number in sorted(trials)}
        text = json.dumps({"format": FORMAT, "case": case, "trials": encoded}, indent=1, ensure_ascii=False)
        path = self._path(case)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            draft.write_bytes(f"{text}\n".encode(errors="backslashreplace"))
            draft.replace(path)
        except OSError as error:
            self.problem = self.problem or f"cannot write the cassette {path}: {error.strerror}"
            with contextlib.suppress(OSError):
                draft.unlink()


def _encoded(entry: Recorded) -> dict[str, Any]:
    answer, price = entry.answer, entry.price
    data = {"request": entry.request, "response": {"status": answer.status, "headers": answer.headers, **_body(answer)}}
    if price:
        data["price"] = {
            "cost": None if price.cost is None else decimal_text(price.cost),
            "provider": price.provider,
            "priced_as": price.priced_as,
            "rates": {name: decimal_text(rate) for name, rate in price.rates.items()},
        }
    return data


def _body(answer: Answer) -> dict[str, Any]:
    try:
        text = answer.body.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(answer.body).decode()}
    try:
        return {"json": json.loads(text)}
    except ValueError:
        return {"events": [event for event in re.split(r"(?<=\n\n)", text) if event]}


def _decoded(data: dict[str, Any]) -> Recorded:
    response, price = data["response"], data.get("price")
    if "json" in response:
        body = json.dumps(response["json"]).encode()
    elif "events" in response:
        body = "".join(response["events"]).encode()
    else:
        body = base64.b64decode(response["base64"])
    if price:
        price = Price(
            cost=None if price["cost"] is None else Decimal(price["cost"]),
            provider=price["provider"],
            priced_as=price["priced_as"],
            rates={name: Decimal(rate) for name, rate in price["rates"].items()},
        )
    return Recorded(dict(data["request"]), Answer(int(response["status"]), dict(response["headers"]), body), price)
