"""What taximeter costs beside a bare SDK loop, pydantic-evals and Inspect, all running the same agent.

A machine's speed drifts, so each contender runs at the same time as the floor, on the same core, and their CPU times
are compared. The server has another core. It needs Linux.

python benchmarks/overhead.py [--only agent metered long pydantic-evals inspect] [--repeats 3]
"""

import argparse
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from statistics import median

from contenders.workload import Question, long_questions, questions
from measuring import (
    Contender,
    Server,
    Usage,
    interleaved,
    plain,
    print_machine,
    print_table,
    python_environment,
    script,
    serving,
    taximeter_eval,
)

FEW, FOR_MEMORY, MANY, CONCURRENCY = 3, 600, 1800, 32
LONG_TRIALS, LONG_CALLS = 6, 120
PYDANTIC_EVALS, INSPECT = "2.82.0", "0.3.298"


def sdk_version() -> str:
    [packages] = plain().parent.glob("lib/*/site-packages")
    return next(iter(distributions(name="anthropic", path=[str(packages)]))).version


def peer_environment(name: str, *requirements: str) -> Path:
    """With the floor's SDK, so that no difference comes from there."""
    return python_environment(f"bench-{name}", [*requirements, f"anthropic=={sdk_version()}"], with_taximeter=False)


def pydantic_environment() -> Path:
    agents = f"pydantic-ai-slim[anthropic]=={PYDANTIC_EVALS}"
    return peer_environment("pydantic-evals", f"pydantic-evals=={PYDANTIC_EVALS}", agents, "opentelemetry-sdk")


def inspect_environment() -> Path:
    return peer_environment("inspect", f"inspect-ai=={INSPECT}")


@dataclass(frozen=True)
class Side:
    """A program, and the cases that it answers in a run that is nearly all start-up, in a large run, and for memory."""

    run: Contender
    few: list[Question]
    many: list[Question]
    for_memory: list[Question]
    concurrency: int

    def cpu_per_case(self, few: Usage, many: Usage) -> float:
        return (many.cpu - few.cpu) / (len(self.many) - len(self.few)) * 1000


def short_cases(run: Contender, many: int = MANY) -> Side:
    return Side(run, questions(FEW), questions(many), questions(FOR_MEMORY), CONCURRENCY)


def long_trials(run: Contender) -> Side:
    """One at a time, so that no commit to the store is shared. The first case has one call, and stands for start-up."""
    few, long = questions(3)[2:], long_questions(LONG_TRIALS, LONG_CALLS)
    return Side(run, few, few + long, long[:1], concurrency=1)


FLOOR = short_cases(script("floor.py"))
# The peers get fewer cases, so that they end at about the same time as the floor beside them.
PAIRS = {
    "agent": ("taximeter, built-in `Agent`", FLOOR, short_cases(taximeter_eval("built_in.py:agent"))),
    "metered": ("taximeter, metering the floor's agent", FLOOR, short_cases(taximeter_eval("floor.py:answer"))),
    "long": (
        f"the same, in trials of {LONG_CALLS} calls with 40 tools",
        long_trials(script("many_tools.py")),
        long_trials(taximeter_eval("many_tools.py:answer")),
    ),
    "pydantic-evals": (
        f"pydantic-evals {PYDANTIC_EVALS}",
        FLOOR,
        short_cases(script("on_pydantic_evals.py", pydantic_environment), 270),
    ),
    "inspect": (f"Inspect {INSPECT}", FLOOR, short_cases(script("on_inspect.py", inspect_environment), 150)),
}


def at_once(servers: list[Server], sides: list[Side], cases: Callable[[Side], list[Question]]) -> list[Usage]:
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda server, side: side.run(server, cases(side), side.concurrency), servers, sides))


def cpu_figures(servers: list[Server], sides: list[Side]) -> tuple[list[float], list[float]]:
    """Each side's seconds of start-up, and its milliseconds for each further case."""
    few, many = at_once(servers, sides, lambda side: side.few), at_once(servers, sides, lambda side: side.many)
    return [usage.cpu for usage in few], list(map(Side.cpu_per_case, sides, few, many))


def cell(rounds: list[list[float]], digits: int) -> str:
    floor, own = (median(figures) for figures in zip(*rounds, strict=True))
    ratios = [one / base for base, one in rounds]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"**{median(ratios):.2f}x**{spread}: {own:.{digits}f} against {floor:.{digits}f}"


def main(names: list[str], repeats: int) -> None:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("this benchmark needs two cores: one for what it measures, and one for the server")
    sides = {name: list(PAIRS[name][1:]) for name in names}
    os.sched_setaffinity(0, cores[:1])  # A child process stays on the core that its parent had.
    with serving() as one, serving() as other:  # Each side has its own, which counts its calls.
        servers = [one, other]
        for pair in sides.values():
            at_once(servers, pair, lambda side: side.few)  # Builds the environment, and compiles the bytecode.
        os.sched_setaffinity(0, cores[-1:])
        rounds = interleaved({name: partial(cpu_figures, servers, pair) for name, pair in sides.items()}, repeats)
        os.sched_setaffinity(0, cores)
        peaks = {name: at_once(servers, pair, lambda side: side.for_memory) for name, pair in sides.items()}
    rows = []
    for name in names:
        start_up, per_case = zip(*rounds[name], strict=True)
        memory = [usage.mebibytes for usage in peaks[name]]
        rows.append([PAIRS[name][0], cell(per_case, 1), cell(start_up, 2), cell([memory], 0)])
    print_table(["Against the floor", "CPU ms per case", "CPU s to start", "Peak MiB"], rows)
    print(
        f"Each row ran at the same time as the floor, on one core. A ratio is the median of {repeats}, with its range."
    )
    print(f"Memory is for {FOR_MEMORY} cases, or one long trial. anthropic {sdk_version()}.", end=" ")
    print_machine()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PAIRS, default=PAIRS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    main([name for name in PAIRS if name in options.only], options.repeats)
