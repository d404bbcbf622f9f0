"""The sink that stores a run as it happens, and never gets in its way."""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from taximeter.batching import put_off
from taximeter.records import Call, CaseResult, Run, SavedResponse, Sink, Trial, TrialId
from taximeter.store.database import Database, explain, store_directory
from taximeter.store.run_writer import RunWriter


class StoreSink(Sink):
    """Each event is committed before its caller goes on. At the first fault it warns, and stores no more of the run."""

    def __init__(self, directory: Path | None = None, *, keep_text: bool = True, warn: Callable[[str], None]) -> None:
        self._directory = store_directory(directory)
        self._keep_text = keep_text
        self._warn = warn
        self._warned = False
        self._process = os.getpid()
        self._turn = threading.RLock()
        self._writer: RunWriter | None = None
        self._pending: list[Callable[[RunWriter], None]] = []

    def run_started(self, run: Run, fingerprints: Mapping[str, str]) -> None:
        with self._turn:
            self._close()
            try:
                self._writer = RunWriter(Database.create(self._directory), run, self._keep_text)
            except Exception as error:
                self._give_up(error)
            self._commit(lambda writer: writer.start(run, fingerprints))

    def call_started(self, trial_id: TrialId | None, call: Call) -> None:
        self._commit(lambda writer: writer.start_call(trial_id, call))

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        self._commit(lambda writer: writer.finish_call(trial_id, call, saved_response))

    def trial_finished(self, trial: Trial) -> None:
        self._commit(lambda writer: writer.finish_trial(trial))

    def case_finished(self, case: CaseResult) -> None:
        self._commit(lambda writer: writer.finish_case(case))

    def run_finished(self, run: Run) -> None:
        with self._turn:
            self._commit(lambda writer: writer.finish(run))
            self._close()

    def _commit(self, write: Callable[[RunWriter], None]) -> None:
        if os.getpid() != self._process:  # a connection that is used on both sides of a fork corrupts the file
            return
        with self._turn:
            self._pending.append(write)
            put_off(self._flush)

    def _flush(self) -> None:
        with self._turn:
            writes, self._pending = self._pending, []
            if not writes or (writer := self._writer) is None:
                return
            try:
                with writer.database.transaction(write=True):
                    for write in writes:
                        write(writer)
            except Exception as error:
                self._give_up(error)
            except BaseException:  # Ctrl-C: the run has yet to be closed
                writer.rolled_back()
                raise

    def _give_up(self, error: Exception) -> None:
        self._close()
        if not self._warned:
            self._warned = True
            with suppress(Exception):
                self._warn(f"{explain(error, self._directory)}. The run goes on, but from here it is not stored.")

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(Exception):
                writer.close()
