"""How long taximeter keeps you waiting: at start-up, with a slow provider, and in the proxy.

python benchmarks/latency.py [--only start-up concurrency proxy] [--repeats 3]
"""

import argparse
import json
import threading
import time
from functools import partial
from statistics import median

from contenders.workload import questions
from measuring import (
    CONTENDERS,
    Contender,
    Server,
    interleaved,
    measured,
    plain,
    print_machine,
    print_table,
    require,
    require_stored_calls,
    scratch,
    script,
    serving,
    stored,
    taximeter_eval,
)

COMMANDS = {
    "python -c pass": ["python", "-c", "pass"],
    "import taximeter": ["python", "-c", "import taximeter"],
    "taximeter --help": ["taximeter", "--help"],
    "taximeter demo": ["taximeter", "demo"],
}
SHORT_RUNS_PER_REPEAT = 3

LATENCY, CONCURRENCY = 1, 128
AGENTS = {
    "the floor: a bare loop on the SDK": script("floor.py"),
    "taximeter, built-in `Agent`": taximeter_eval("built_in.py:agent"),
    "taximeter, async function on the SDK": taximeter_eval("floor.py:answer"),
    "taximeter, blocking function on the SDK": taximeter_eval("blocking.py:answer"),
}
# Whole waves, the longest cases first: no slot need ever be idle, so the ideal can be reached.
WAVES = sorted(questions(9 * CONCURRENCY), key=lambda question: -question.calls)
IDEAL = sum(question.calls for question in WAVES) * LATENCY / CONCURRENCY

PROXIED_CALLS = 500


def command_seconds(program: str, *arguments: str) -> float:
    with scratch() as folder:
        usage, _ = measured([plain() / program, *arguments], folder)
        if arguments == ("demo",):
            require("passed cases of the demo", stored(folder, "SELECT cases_passed FROM runs"), 3)
    return usage.wall


def start_up(repeats: int) -> None:
    jobs = {name: partial(command_seconds, *command) for name, command in COMMANDS.items()}
    for job in jobs.values():
        job()  # Compiles the bytecode.
    seconds = {name: min(times) for name, times in interleaved(jobs, repeats * SHORT_RUNS_PER_REPEAT).items()}
    rows = [[f"`{name}`", f"{each:.3f}", f"{each / seconds['python -c pass']:.1f}x"] for name, each in seconds.items()]
    print_table(["Command", "Wall s", "Against bare Python"], rows)


def seconds_in_waves(contender: Contender, server: Server) -> tuple[float, float]:
    """To the end of the process: from the first call's arrival at the server, and from the start of the process."""
    before, arrivals = server.calls(), []

    def watch() -> None:
        while server.calls() == before:
            time.sleep(0.02)
        arrivals.append(time.perf_counter())

    threading.Thread(target=watch, daemon=True).start()
    usage = contender(server, WAVES, CONCURRENCY)
    require("calls at once", max(server.totals()["peak_in_flight"], CONCURRENCY), CONCURRENCY)
    return usage.ended - arrivals[0], usage.wall


def concurrency(repeats: int) -> None:
    with serving() as server:
        for contender in AGENTS.values():
            contender(server, questions(3), CONCURRENCY)  # Compiles the bytecode.
    with serving(LATENCY) as server:
        results = interleaved({name: partial(seconds_in_waves, run, server) for name, run in AGENTS.items()}, repeats)
    rows = []
    for name, runs in results.items():
        cells = [name]
        for seconds in map(min, zip(*runs, strict=True)):
            cells.append(f"{seconds:.1f} ({seconds / IDEAL:.2f}x)")
        rows.append(cells)
    print_table([f"Ideal: {IDEAL:g} s", "Wall s, without start-up", "Wall s, with start-up"], rows)


def call_seconds(server: Server, kind: str) -> dict[str, float]:
    client = [plain() / "python", CONTENDERS / "proxied.py", server.url, PROXIED_CALLS, kind]
    with scratch() as folder, server.expecting(2 * PROXIED_CALLS):
        _, output = measured([plain() / "taximeter", "trace", "--", *client], folder, server)
        require_stored_calls(folder, PROXIED_CALLS)
    return json.loads(output)


def proxy(repeats: int) -> None:
    with serving() as server:
        results = interleaved({kind: partial(call_seconds, server, kind) for kind in ("JSON", "stream")}, repeats)
    rows = []
    for kind, runs in results.items():
        direct, proxied = (median(run[route] for run in runs) * 1000 for route in ("direct", "proxied"))
        added = proxied - direct
        rows.append([kind, f"{direct:.2f}", f"{proxied:.2f}", f"{added:.2f}"])
    print_table(["Answer", "Direct, ms", "Through the proxy, ms", "Added, ms"], rows)


PARTS = {"start-up": start_up, "concurrency": concurrency, "proxy": proxy}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for part in options.only:
        PARTS[part](options.repeats)
    print_machine()
