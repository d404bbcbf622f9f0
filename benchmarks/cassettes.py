"""The size of cassettes, the time to record them and the diff of one changed word, in formats 1 and 2.

python benchmarks/cassettes.py
"""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import print_machine, print_table, scratch

from taximeter.metering.cassettes import Cassettes, exchanges
from taximeter.metering.matching import RequestKeys, format_1_key
from taximeter.metering.recording import Answer, Recorded
from taximeter.records import TrialId

SYSTEM = "\n".join(f"Rule {number}: answer politely, and look the order up first." for number in range(100))
TOOLS = [
    {"name": f"tool_{number}", "description": "Does one thing. " * 10, "input_schema": {"type": "object"}}
    for number in range(10)
]


def conversation(trial_id: TrialId, calls: int, system: str) -> Iterator[tuple[dict, Answer]]:
    """A tool loop with results of 2 kB. Each request is parsed afresh, as the meter gets it."""
    messages = [{"role": "user", "content": f"A question from {trial_id.case}?"}]
    for number in range(calls):
        name = f"{trial_id.case}-{trial_id.trial}-{number}"
        asked = [{"type": "tool_use", "id": name, "name": "tool_0", "input": {"page": number}}]
        body = {"model": "claude-haiku-4-5", "max_tokens": 1024, "system": system, "tools": TOOLS, "messages": messages}
        answer = Answer(200, {"content-type": "application/json"}, json.dumps({"content": asked}).encode())
        yield {"method": "POST", "path": "/v1/messages", "body": json.loads(json.dumps(body))}, answer
        result = {"type": "tool_result", "tool_use_id": name, "content": f"Page {number}. " + "word " * 400}
        messages += [{"role": "assistant", "content": asked}, {"role": "user", "content": [result]}]


def record_format_1(folder: Path, trials: dict[TrialId, list[tuple[dict, Answer]]]) -> None:
    """As in format 1: each request is hashed whole, and the case's file is read and written for each trial."""
    for trial_id, calls in trials.items():
        path = folder / f"{trial_id.case}.json"
        document = json.loads(path.read_text()) if path.exists() else {"format": 1, "trials": {}}
        for request, _ in calls:
            format_1_key(request, ())
        entries = [exchanges.encoded(Recorded(request, answer), request) for request, answer in calls]
        document["trials"][str(trial_id.trial)] = entries
        path.write_text(json.dumps(document, indent=1))


def record_format_2(folder: Path, trials: dict[TrialId, list[tuple[dict, Answer]]]) -> None:
    cassettes = Cassettes(folder, "afresh")
    for trial_id, calls in trials.items():
        recording, keys = cassettes.recording(trial_id, ()), RequestKeys()
        recording.add(*(Recorded(keys.keyed(request)[1], answer) for request, answer in calls))
        cassettes.save(trial_id, recording, whole=True)
    cassettes.close()


def workload(cases: int, trials: int, calls: int, system: str = SYSTEM) -> dict[TrialId, list[tuple[dict, Answer]]]:
    ids = [TrialId(f"case{case}", trial) for case in range(cases) for trial in range(1, trials + 1)]
    return {trial_id: list(conversation(trial_id, calls, system)) for trial_id in ids}


def size_and_time(record, trials: dict) -> list[str]:
    with scratch() as folder:
        began = time.process_time()
        record(folder, trials)
        seconds = time.process_time() - began
        return [f"{sum(path.stat().st_size for path in folder.rglob('*.json')) / 1e6:.2f}", f"{seconds:.2f}"]


def diff_of_one_word(record) -> list[object]:
    with scratch() as folder:

        def git(*words: str) -> str:
            return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True).stdout

        git("init")
        record(folder, workload(10, 3, 4))
        git("add", ".")
        before = git("write-tree").strip()
        record(folder, workload(10, 3, 4, SYSTEM.replace("Rule 7: answer politely", "Rule 7: answer briefly")))
        git("add", ".")
        diff = git("diff", "--cached", "-M", before)
        return [f"{len(diff) / 1000:.1f}", sum(line.startswith("+ ") for line in diff.splitlines())]


def main() -> None:
    print_machine()
    rows = []
    for trials, calls in ((1, 50), (1, 200), (20, 4), (80, 4)):
        recorded = workload(1, trials, calls)
        rows.append(
            [trials, calls, *size_and_time(record_format_1, recorded), *size_and_time(record_format_2, recorded)]
        )
    print_table(["Trials", "Calls each", "Format 1, MB", "CPU, s", "Format 2, MB", "CPU, s"], rows)
    diffs = [[1, *diff_of_one_word(record_format_1)], [2, *diff_of_one_word(record_format_2)]]
    print_table(["Format", "Diff of one word in 10 cases of 3 trials, kB", "Changed lines"], diffs)


if __name__ == "__main__":
    main()
