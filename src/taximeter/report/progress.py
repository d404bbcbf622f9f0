"""The status line of a run in progress."""

from collections import Counter
from threading import Lock

from taximeter.records import Call, Cost, Verdict
from taximeter.wording import counted


class Progress:
    """Counts trials and adds up their cost while a run goes on. Any thread may add to it."""

    def __init__(self) -> None:
        self.planned = 0
        self._verdicts: Counter[Verdict] = Counter()
        self._cost = Cost()
        self._counted_calls: set[str] = set()
        self._lock = Lock()

    def plan(self, count: int) -> None:
        self.planned += count

    def add_call(self, call: Call) -> None:
        with self._lock:
            if call.id not in self._counted_calls:
                self._counted_calls.add(call.id)
                self._cost += Cost.of([call])

    def add_trial(self, verdict: Verdict) -> None:
        with self._lock:
            self._verdicts[verdict] += 1

    def status(self) -> str:
        with self._lock:
            done, failed, errors = self._verdicts.total(), self._verdicts["fail"], self._verdicts["error"]
        parts = [f"{done:,}/{max(self.planned, done):,} trials", f"{failed:,} failed"]
        if errors:
            parts.append(counted(errors, "error"))
        return f"running: {', '.join(parts)}, {self._cost} so far"
