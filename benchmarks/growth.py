"""How time, memory and the store grow with the size of an eval and the length of a chat.

python benchmarks/growth.py [--only trials cases chat] [--trials 20000] [--repeats 1]
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import mean

from contenders.workload import Question, questions
from measuring import (
    CONTENDERS,
    Server,
    Usage,
    average,
    interleaved,
    plain,
    print_machine,
    print_table,
    require,
    require_stored_calls,
    scratch,
    serving,
    taximeter_eval,
    variables,
)

AGENT, CONCURRENCY, FEW_CASES = "built_in.py:agent", 32, 20
CHAT_TURNS, WINDOW = (125, 250, 500), 30


def eval_usage(server: Server, shape: str, trials: int) -> Usage:
    cases = FEW_CASES if shape == "trials" else trials
    return taximeter_eval(AGENT, trials // cases)(server, questions(cases), CONCURRENCY)


def evals(server: Server, shapes: list[str], most: int, repeats: int) -> None:
    sizes = (FEW_CASES, most // 10, most)
    jobs = {(shape, size): partial(eval_usage, server, shape, size) for shape in shapes for size in sizes}
    usages, rows = interleaved(jobs, repeats), []
    for shape in shapes:
        start, small, large = (average(usages[shape, size]) for size in sizes)
        early, late = (
            (usage.wall - start.wall) / (size - FEW_CASES) * 1000
            for usage, size in ((small, most // 10), (large, most))
        )
        name = f"{FEW_CASES} cases, many trials" if shape == "trials" else "one trial of each case"
        rows += [
            [name, "wall s", *compared(small.wall, large.wall)],
            ["", "ms per trial, without start-up", *compared(early, late)],
            ["", "peak MiB", *compared(small.mebibytes, large.mebibytes)],
        ]
    print_table(["Suite", "Figure", f"{most // 10:,} trials", f"{most:,} trials", "Ratio"], rows)


def compared(small: float, large: float) -> list[str]:
    return [f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}x"]


def turn_seconds(chat: subprocess.Popen, question: Question) -> float:
    began = time.perf_counter()
    print(question.prompt, file=chat.stdin, flush=True)
    reply = next((line for line in chat.stdout if line.startswith(("agent> ", "error:"))), "")
    if not (reply.startswith("agent> ") and question.answer in reply):
        sys.exit(f"the chat answered {question.prompt!r} with {reply!r}")
    return time.perf_counter() - began


@dataclass(frozen=True)
class Chat:
    turn_seconds: list[float]
    cpu: float
    megabytes: float


def chat_of(server: Server, turns: int) -> Chat:
    asked = questions(turns)
    calls = sum(question.calls for question in asked)
    command = [plain() / "taximeter", "chat", CONTENDERS / AGENT]
    with scratch() as folder, server.expecting(calls):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        cpu_before = sum(os.times()[2:4])
        with subprocess.Popen(command, cwd=folder, env=variables(folder) | server.variables, **pipes) as chat:
            seconds = [turn_seconds(chat, question) for question in asked]
            chat.communicate()
        cpu = sum(os.times()[2:4]) - cpu_before
        require("the chat's exit code", chat.returncode, 0)
        size = sum(path.stat().st_size for path in folder.glob(".taximeter/runs.db*"))
        require_stored_calls(folder, calls)
    return Chat(seconds, cpu, size / 1e6)


def chats(server: Server, repeats: int) -> None:
    results = interleaved({turns: partial(chat_of, server, turns) for turns in CHAT_TURNS}, repeats)

    def turn_cells(end: int) -> list[str]:
        each = min(mean(chat.turn_seconds[end - WINDOW : end]) for chat in results[CHAT_TURNS[-1]]) * 1000
        return [f"{end - WINDOW + 1} to {end}", f"{each:.1f}"]

    # The first three turns are left out: they hold the start-up.
    print_table(["Turns", "Wall ms per turn"], map(turn_cells, (3 + WINDOW, *CHAT_TURNS)))
    sizes = {turns: max(chat.megabytes for chat in runs) for turns, runs in results.items()}
    cpu = {turns: min(chat.cpu for chat in runs) for turns, runs in results.items()}
    (early, late), (early_cpu, late_cpu) = thousandths_per_turn(sizes), thousandths_per_turn(cpu)
    short, middle, long = CHAT_TURNS
    rows = [
        [short, f"{sizes[short]:.2f}", "", ""],
        [middle, f"{sizes[middle]:.2f}", f"{early:.1f}", f"{early_cpu:.1f}"],
        [long, f"{sizes[long]:.2f}", f"{late:.1f} ({late / early:.2f}x)", f"{late_cpu:.1f}"],
    ]
    print_table(["Turns", "Store, MB", "kB per further turn", "CPU ms per further turn"], rows)


def thousandths_per_turn(totals: dict[int, float]) -> list[float]:
    return [(totals[more] - totals[fewer]) / (more - fewer) * 1000 for fewer, more in pairwise(CHAT_TURNS)]


def main(parts: list[str], trials: int, repeats: int) -> None:
    with serving() as server:
        eval_usage(server, "cases", 3)  # Compiles the bytecode.
        if shapes := [part for part in parts if part != "chat"]:
            evals(server, shapes, trials, repeats)
        if "chat" in parts:
            chats(server, repeats)
    print_machine()


if __name__ == "__main__":
    parts = ["trials", "cases", "chat"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--trials", type=int, default=20_000, help="of the large eval; the small one has a tenth")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    if options.trials % (10 * FEW_CASES) or options.trials <= 10 * FEW_CASES:
        parser.error(f"--trials must be a multiple of {10 * FEW_CASES}, and more than that")
    main(options.only, options.trials, options.repeats)
