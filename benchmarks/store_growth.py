"""What the run store costs to write and to read, and how that grows.

python benchmarks/store_growth.py [--calls 1000000] [--dir DIR]
"""

import argparse
import json
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from taximeter.records import (
    Call,
    CaseResult,
    Message,
    Run,
    SavedResponse,
    ToolCall,
    ToolSpec,
    Trace,
    Trial,
    TrialId,
    TurnLog,
)
from taximeter.store.reader import Store
from taximeter.store.writer import StoreSink

SYSTEM = "You answer questions about Nimbus Labs. " * 25
TOOLS = tuple(ToolSpec(name, "Does one thing. " * 8, {"type": "object"}) for name in ("calculator", "search"))
SAVED_RESPONSE = SavedResponse("k" * 64, "application/json", json.dumps({"content": "word " * 100}).encode())
CALLS_PER_TRIAL = 3
TRIALS_PER_CASE = 10


class TimedSink:
    """Counts only the CPU time that is spent inside the store."""

    def __init__(self, directory: Path) -> None:
        self.seconds = 0.0
        self._sink = StoreSink(directory, warn=sys.exit)

    def tell(self, event: str, *arguments: object) -> None:
        began = time.process_time()
        getattr(self._sink, event)(*arguments)
        self.seconds += time.process_time() - began

    def call(self, trial_id: TrialId, messages: tuple[Message, ...], tool_calls: tuple[ToolCall, ...] = ()) -> Call:
        sent = Call(
            model="claude-haiku-4-5",
            system=SYSTEM,
            messages=messages,
            offered_tools=TOOLS,
            settings={"model": "claude-haiku-4-5", "max_tokens": 1024},
            started_at=time.time(),
            complete=False,
        )
        answered = replace(
            sent,
            text="An answer of ordinary length. " * 4,
            tool_calls=tool_calls,
            input_tokens=312,
            output_tokens=47,
            usage={"input_tokens": 312, "output_tokens": 47},
            rates={"input": Decimal(1), "output": Decimal(5), "cache_read": Decimal("0.1")},
            cost=Decimal("0.000547"),
            complete=True,
        )
        self.tell("call_started", trial_id, sent)
        self.tell("call_finished", trial_id, answered, SAVED_RESPONSE)
        return answered


def tool_using_trial(sink: TimedSink, trial_id: TrialId) -> Trial:
    prompt = f"A question from {trial_id.case}?"
    messages, calls = (Message("user", prompt),), []
    for _ in range(CALLS_PER_TRIAL - 1):
        asked = ToolCall("search", {"query": prompt}, os.urandom(8).hex())
        result = f"A passage found for {asked.id}. " * 4
        calls.append(replace(sink.call(trial_id, messages, (asked,)), tool_calls=(replace(asked, result=result),)))
        messages += (Message("assistant", tool_calls=(asked,)), Message("tool", result, tool_call_id=asked.id))
    calls.append(sink.call(trial_id, messages))
    turns = (TurnLog(prompt, calls[-1].text),)
    return Trial(case=trial_id.case, number=trial_id.trial, verdict="pass", turns=turns, trace=Trace(calls))


def write_eval(directory: Path, trials: int) -> tuple[float, float]:
    """Milliseconds of CPU per call, and the peak MiB of this process before the run is closed."""
    sink, run = TimedSink(directory), Run(suite="suite.yaml", verdict="pass")
    names = [f"case {number}" for number in range(trials // TRIALS_PER_CASE)]
    sink.tell("run_started", run, dict.fromkeys(names, "fingerprint"))
    for name in names:
        for number in range(1, TRIALS_PER_CASE + 1):
            sink.tell("trial_finished", tool_using_trial(sink, TrialId(name, number)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cases = [replace(case, explanation="") for case in Store.open(directory).load(run.id).cases]
    sink.tell("run_finished", replace(run, cases=tuple(cases)))
    return sink.seconds / (trials * CALLS_PER_TRIAL) * 1000, peak


def write_chat(directory: Path, turns: int) -> float:
    sink, run, messages, calls = TimedSink(directory), Run(kind="chat", verdict="pass"), (), []
    sink.tell("run_started", run, {})
    for turn in range(turns):
        messages += (Message("user", f"Question {turn}. " * 15),)
        calls.append(sink.call(TrialId("chat", 1), messages))
        messages += (Message("assistant", f"Answer {turn}. " * 30),)
    trial = Trial(case="chat", verdict="pass", trace=Trace(calls))
    sink.tell("trial_finished", trial)
    sink.tell("run_finished", replace(run, cases=(CaseResult(name="chat", verdict="pass", trials=(trial,)),)))
    return sink.seconds / turns * 1000


def pad_with_a_copy(directory: Path) -> None:
    """Adds the first run's rows again as an older run, which is far quicker than writing another."""
    with closing(sqlite3.connect(directory / "runs.db")) as database, database:
        first, copy = database.execute("SELECT id FROM runs ORDER BY rowid").fetchone()[0], os.urandom(4).hex()
        for table, run_id in (("runs", "id"), ("cases", "run_id"), ("trials", "run_id"), ("calls", "run_id")):
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            changed = {run_id: ":copy", "key": "NULL", "last_started_at": "0"}
            values = ", ".join(changed.get(column, column) for column in columns)
            insert = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {run_id} = :first"
            database.execute(insert, {"first": first, "copy": copy})


def megabytes(directory: Path) -> float:
    return sum(path.stat().st_size for path in directory.glob("runs.db*")) / 1e6


def command_seconds(directory: Path, *arguments: str) -> tuple[float, float]:
    """Wall and CPU time, the best of three, from the start of the process to its end."""
    command = [str(Path(sys.executable).with_name("taximeter")), *arguments]
    environment, times = os.environ | {"TAXIMETER_DIR": str(directory)}, []
    for _ in range(3):
        began, used = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        times.append((time.perf_counter() - began, sum(os.times()[2:4]) - used))
    return min(times)


def measure(scratch: Path, calls: int) -> None:
    large = scratch / "20000"
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_process:
        for trials in (2_000, 20_000):
            directory = scratch / str(trials)
            cpu, peak = fresh_process.submit(write_eval, directory, trials).result()
            print(f"{trials:,} trials: {cpu:.3f} ms CPU a call, {peak:.0f} MiB peak, {megabytes(directory):.1f} MB")
    for turns in (125, 500):
        directory = scratch / f"chat {turns}"
        print(f"chat of {turns} turns: {write_chat(directory, turns):.3f} ms CPU a call, {megabytes(directory):.2f} MB")
    written = 20_000 * CALLS_PER_TRIAL
    while written < calls:
        pad_with_a_copy(large)
        written += 20_000 * CALLS_PER_TRIAL
    print(f"{written:,} calls in runs of 20,000 trials, {megabytes(large):,.0f} MB:")
    for arguments in (["runs"], ["show"], ["show", "last", "case 7"], ["cost", "last"], ["cost"]):
        wall, cpu = command_seconds(large, *arguments)
        print(f"  taximeter {' '.join(arguments)}: {wall:.2f} s, {cpu:.2f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000, help="the size of the store that is read")
    parser.add_argument("--dir", help="where to make the stores; they take under 1 kB a call")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.dir) as scratch:
        measure(Path(scratch), options.calls)
