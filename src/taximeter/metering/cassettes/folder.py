"""Hands each trial its recording, and saves what the trial made of it."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from taximeter.errors import UsageError
from taximeter.metering.cassettes.files import CassetteFiles, Trials
from taximeter.metering.matching import Patterns
from taximeter.metering.recording import TrialRecording
from taximeter.records import TrialId
from taximeter.wording import counted

Mode = Literal["replay", "record", "afresh"]

# A case's file is written whole. Resting this many times as long as that took keeps many trials from taking long.
_REST_FACTOR = 20
_MOST_BYTES_KEPT = 32_000_000


@dataclass(slots=True)
class _OpenCase:
    trials: Trials
    stamp: tuple[int, int]
    """The size and the time of the file that `trials` were last read from or written to."""
    rests_until: float = 0.0
    pending: threading.Timer | None = None
    """It has changes, which this will write."""


class Cassettes:
    """The folder that a run replays or records. It lasts as long as the run, which must `close` it."""

    def __init__(self, folder: Path, mode: Mode) -> None:
        self._files = CassetteFiles(folder.absolute())  # An agent may change the working folder.
        self._shown = folder
        self.mode = mode
        self.problem: str | None = None
        """Why something could not be recorded. The run goes on, since its calls are paid for."""
        self._cases: dict[str, _OpenCase] = {}
        self._bytes_kept = self._streams_with_keys = 0
        self._lock = threading.RLock()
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
            self._opened(case)

    def recording(self, trial_id: TrialId, ignore: Patterns) -> TrialRecording:
        trials = {} if self.mode == "afresh" else self._opened(trial_id.case).trials
        absence = f"{self._shown / self._files.path_of(trial_id.case).name} has no trial {trial_id.trial}"
        if not trials:
            absence = f"{self._shown} has no cassette for this case"
        return TrialRecording(trials.get(trial_id.trial, ()), ignore, self.mode == "replay", absence)

    def save(self, trial_id: TrialId, recording: TrialRecording, *, whole: bool) -> None:
        """A `whole` trial replaces its recording. One that was cut short only adds to it."""
        if self.mode == "replay":
            return
        entries = [*recording.played] if whole else [*recording.played, *recording.unplayed]
        if {id(entry) for entry in entries} == {id(entry) for entry in recording.recorded} and (entries or not whole):
            return
        with self._lock:
            self._streams_with_keys += sum(entry.held_a_key for entry in recording.played)
            try:
                opened = self._opened(trial_id.case)
            except UsageError:  # Unless it is recorded afresh, `check` has refused it.
                opened = self._cases[trial_id.case] = _OpenCase({}, (0, 0))
            if not entries and opened.trials.get(trial_id.trial) == []:
                return
            opened.trials[trial_id.trial] = entries
            if opened.pending:
                return
            if (rest := opened.rests_until - time.monotonic()) <= 0:
                self._write(trial_id.case, opened)
            else:
                timer = opened.pending = threading.Timer(rest, self._write_pending, [trial_id.case])
                timer.start()

    def close(self) -> None:
        """Write what is pending, and remove the shared files that no case uses any more."""
        with self._lock:
            for case in list(self._cases):
                self._write_pending(case)
            if self.mode != "replay":
                self._files.remove_unused()

    def remarks(self) -> list[str]:
        if not self._streams_with_keys:
            return []
        calls = counted(self._streams_with_keys, "call")
        return [f"a replay will miss {calls} whose stream spelled out a key, since no cassette may hold one"]

    def _opened(self, case: str) -> _OpenCase:
        with self._lock:
            path, opened = self._files.path_of(case), self._cases.get(case)
            stamp = _stamp(path)
            if opened and (opened.pending or opened.stamp == stamp):
                return opened
            self._make_room(stamp[0])
            opened = self._cases[case] = _OpenCase(self._files.read(path)[1] if any(stamp) else {}, stamp)
            return opened

    def _make_room(self, size: int) -> None:
        self._bytes_kept += size
        if self._bytes_kept > _MOST_BYTES_KEPT:
            self._cases = {case: opened for case, opened in self._cases.items() if opened.pending}
            self._bytes_kept = size

    def _write_pending(self, case: str) -> None:
        with self._lock:
            if (opened := self._cases.get(case)) and opened.pending:
                opened.pending.cancel()
                opened.pending = None
                self._write(case, opened)

    def _write(self, case: str, opened: _OpenCase) -> None:
        path, began = self._files.path_of(case), time.monotonic()
        if not (any(opened.trials.values()) or path.exists()):
            return
        try:
            self._files.write(case, opened.trials)
        except OSError as error:
            self.problem = self.problem or f"cannot write the cassette {path}: {error.strerror}"
        now, stamp = time.monotonic(), _stamp(path)
        self._bytes_kept += stamp[0] - opened.stamp[0]
        opened.stamp, opened.rests_until = stamp, now + (now - began) * _REST_FACTOR


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
