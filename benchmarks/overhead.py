"""What taximeter costs beside a bare SDK loop, pydantic-evals and Inspect, all running the same agent.

python benchmarks/overhead.py [--only floor agent metered pydantic-evals inspect] [--repeats 5]
"""

import argparse
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

from contenders.workload import questions
from measuring import (
    Usage,
    against,
    average,
    interleaved,
    plain,
    print_machine,
    print_table,
    python_environment,
    script,
    serving,
    taximeter_eval,
)

FEW, MANY, CONCURRENCY = 3, 600, 32
WALL_TARGET, CPU_TARGET, MEMORY_TARGET = 1.2, 1.5, 1.4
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


CONTENDERS = {
    "floor": ("the floor: a bare loop on the SDK", script("floor.py")),
    "agent": ("taximeter, built-in `Agent`", taximeter_eval("built_in.py:agent")),
    "metered": ("taximeter, metering the floor's agent", taximeter_eval("floor.py:answer")),
    "pydantic-evals": (f"pydantic-evals {PYDANTIC_EVALS}", script("on_pydantic_evals.py", pydantic_environment)),
    "inspect": (f"Inspect {INSPECT}", script("on_inspect.py", inspect_environment)),
}
HELD_TO_TARGETS = ("agent", "metered")
# The light contenders spend no more on MANY cases than on importing the SDK, whose noise would swamp the difference.
CASES_FOR_CPU = dict.fromkeys(CONTENDERS, MANY) | dict.fromkeys(("floor", *HELD_TO_TARGETS), 2400)


def figures(name: str, usages: dict[tuple[str, int], list[Usage]]) -> tuple[float, float, float]:
    few, many, most = (average(usages[name, cases]) for cases in (FEW, MANY, CASES_FOR_CPU[name]))
    return few.wall, (most.cpu - few.cpu) / (CASES_FOR_CPU[name] - FEW) * 1000, many.mebibytes


def row(name: str, own: tuple[float, ...], floor: tuple[float, ...]) -> list[str]:
    cells = [CONTENDERS[name][0]]
    for figure, base, target, digits in zip(
        own, floor, (WALL_TARGET, CPU_TARGET, MEMORY_TARGET), (2, 1, 0), strict=True
    ):
        verdict = f"; target {against(figure / base, target)}" if name in HELD_TO_TARGETS else ""
        cells.append(f"{figure:.{digits}f}" + ("" if name == "floor" else f" ({figure / base:.2f}x{verdict})"))
    return cells


def main(names: list[str], repeats: int) -> None:
    with serving() as server:
        jobs = {
            (name, cases): partial(CONTENDERS[name][1], server, questions(cases), CONCURRENCY)
            for sizes in zip(*((FEW, MANY, CASES_FOR_CPU[name]) for name in names), strict=True)
            for name, cases in zip(names, sizes, strict=True)
        }
        for name in names:
            jobs[name, FEW]()  # Builds the environment, and compiles the bytecode.
        usages = interleaved(jobs, repeats)
    results = {name: figures(name, usages) for name in names}
    header = ["", f"Wall s, {FEW} cases", "CPU ms per case", f"MiB, {MANY} cases"]
    print_table(header, [row(name, own, results["floor"]) for name, own in results.items()])
    print(f"anthropic {sdk_version()}.", end=" ")
    print_machine()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="the floor always runs")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    main([name for name in CONTENDERS if name == "floor" or name in options.only], options.repeats)
