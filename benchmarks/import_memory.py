"""The peak memory of `taximeter import` on one OTLP JSON document, and on a tenth of it.

python benchmarks/import_memory.py [--spans 100000]
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

SPANS_PER_TRACE, CALLS_PER_TRACE = 10, 3
SYSTEM = json.dumps([{"type": "text", "content": "You answer questions about orders. " * 60}])


def span(trace: int, number: int, attributes: dict) -> dict:
    start = (1_770_000_000 + trace * SPANS_PER_TRACE + number) * 10**9
    return {
        "traceId": f"{trace + 1:08x}" * 4,
        "spanId": f"{number + 1:016x}",
        "parentSpanId": f"{1:016x}" if number else "",
        "name": "step",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 10**8),
        "attributes": [
            {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
            for key, value in attributes.items()
        ],
    }


def steps(trace: int) -> Iterator[dict]:
    """An agent, three model calls that resend their history, three tools and three web requests."""
    yield {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
    history = [{"role": "user", "parts": [{"type": "text", "content": f"Where is order {trace}?"}]}]
    for step in range(CALLS_PER_TRACE):
        asked = {"type": "tool_call", "id": f"t{step}", "name": "track", "arguments": {"order": trace}}
        answer, result = {"role": "assistant", "parts": [asked]}, f"Parcel {trace}-{step} is on its way. " * 20
        yield {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "claude-haiku-4-5",
            "gen_ai.usage.input_tokens": 600 + 200 * step,
            "gen_ai.usage.output_tokens": 40,
            "gen_ai.system_instructions": SYSTEM,
            "gen_ai.input.messages": json.dumps(history),
            "gen_ai.output.messages": json.dumps([answer]),
        }
        yield {"gen_ai.tool.name": "track", "gen_ai.tool.call.id": f"t{step}", "gen_ai.tool.call.result": result}
        yield {"http.method": "GET", "http.status_code": 200}
        told = {"type": "tool_call_response", "id": f"t{step}", "response": result}
        history += [answer, {"role": "tool", "parts": [told]}]


def measure(spans: int) -> tuple[float, float, float]:
    """The file's megabytes, the peak memory's, and CPU seconds."""
    traces = spans // SPANS_PER_TRACE
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.json")
        with path.open("w") as file:
            file.write('{"resourceSpans": [{"scopeSpans": [{"spans": [')
            for trace in range(traces):
                own = (json.dumps(span(trace, number, each)) for number, each in enumerate(steps(trace)))
                file.write(("," if trace else "") + ",".join(own))
            file.write("]}]}]}")
        command = [sys.executable, "-m", "taximeter", "import", str(path)]
        with subprocess.Popen(command, env=os.environ | {"TAXIMETER_DIR": folder}, stdout=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
        with closing(sqlite3.connect(Path(folder, "runs.db"))) as store:
            stored = store.execute("SELECT cases, calls, unknown_calls FROM runs").fetchall()
        if status or stored != [(traces, traces * CALLS_PER_TRACE, 0)]:
            sys.exit(f"the import ended with status {status}, and stored {stored}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return path.stat().st_size / 1e6, peak / 1e6, usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=100_000)
    most = parser.parse_args().spans
    print("| Spans | File | Peak memory | CPU |\n|---|---|---|---|")
    for count in (most // 10, most):
        size, memory, seconds = measure(count)
        print(f"| {count:,} | {size:.0f} MB | {memory:.0f} MB | {seconds:.1f} s |", flush=True)
