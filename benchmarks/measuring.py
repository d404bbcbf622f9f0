"""What overhead.py, latency.py and growth.py share: the server, a measured process, and the tables.

It imports neither taximeter nor an SDK, because a child's peak memory is never less than its parent's.
"""

import json
import os
import platform
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import mean

from contenders.workload import Question, write_questions

TESTS = Path(__file__).resolve().parents[1] / "tests"
CONTENDERS = Path(__file__).resolve().with_name("contenders")
sys.path.insert(0, str(TESTS))

from support.environments import CACHE, python_environment  # noqa: E402


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    mebibytes: float
    ended: float = 0
    """By `time.perf_counter`."""


def average(usages: Sequence[Usage]) -> Usage:
    """Not the best: on a shared machine a short run is likelier than a long one to fall wholly in a quiet spell."""
    return Usage(mean(u.wall for u in usages), mean(u.cpu for u in usages), mean(u.mebibytes for u in usages))


def interleaved(jobs: dict, repeats: int) -> dict:
    """Every job's results, from rounds that each run them all, so that a slow minute falls on all alike."""
    results = {key: [] for key in jobs}
    for number in range(1, repeats + 1):
        print(f"round {number} of {repeats}", file=sys.stderr)
        for key, job in jobs.items():
            results[key].append(job())
    return results


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"{what}: {found}, where {expected} was expected")


@dataclass(frozen=True)
class Server:
    url: str

    @property
    def variables(self) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "not-a-real-key"}

    def totals(self) -> dict:
        with closing(HTTPConnection(self.url.removeprefix("http://"))) as connection:
            connection.request("GET", "/bill")
            return json.load(connection.getresponse())

    def calls(self) -> int:
        return self.totals()["billed_calls"]

    @contextmanager
    def expecting(self, calls: int) -> Iterator[None]:
        before = self.calls()
        yield
        require("calls at the server", self.calls() - before, calls)


@contextmanager
def serving(latency: float = 0) -> Iterator[Server]:
    command = [plain() / "python", CONTENDERS.with_name("server.py"), str(latency)]
    environment = variables(TESTS) | {"PYTHONPATH": str(TESTS)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.terminate()


def plain() -> Path:
    """The `bin` folder of an environment with taximeter and no extras."""
    return python_environment("bench-plain", [])


def variables(home: Path) -> dict[str, str]:
    """Nothing of the user's gets through: no key, proxy, exporter or setting."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(CONTENDERS),
        "PYTHONPYCACHEPREFIX": str(CACHE / "bench-bytecode"),
        "DO_NOT_TRACK": "1",
        "PYDANTIC_AI_NO_BANNER": "1",
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    }


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def measured(command: Sequence[object], folder: Path, server: Server | None = None) -> tuple[Usage, str]:
    """What a process used from its start to its end, and what it printed. It must succeed."""
    environment = variables(folder) | (server.variables if server else {})
    words, output, errors = list(map(str, command)), folder / "stdout", folder / "stderr"
    with output.open("w") as stdout, errors.open("w") as stderr:
        began = time.perf_counter()
        process = subprocess.Popen(
            words, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
        _, status, used = os.wait4(process.pid, 0)
        ended = time.perf_counter()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{output.read_text()[-2000:]}{errors.read_text()[-2000:]}")
    peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Usage(ended - began, used.ru_utime + used.ru_stime, peak, ended), output.read_text()


def stored(folder: Path, query: str) -> int:
    with closing(sqlite3.connect(folder / ".taximeter" / "runs.db")) as database:
        return database.execute(query).fetchone()[0]


def require_stored_calls(folder: Path, calls: int) -> None:
    require("priced calls in the store", stored(folder, "SELECT count(*) FROM calls WHERE dollars > 0"), calls)


Contender = Callable[[Server, list[Question], int], Usage]
"""Answers these questions, so many at once. It ends the benchmark unless all passed, with the right number of calls."""


def script(file: str, environment: Callable[[], Path] = plain) -> Contender:
    def run(server: Server, asked: list[Question], concurrency: int) -> Usage:
        with scratch() as folder, server.expecting(sum(question.calls for question in asked)):
            write_questions(folder, asked)
            usage, output = measured([environment() / "python", CONTENDERS / file, concurrency], folder, server)
            require(file, output.splitlines()[-1], f"{len(asked)} passed")
        return usage

    return run


def taximeter_eval(agent: str, trials: int = 1) -> Contender:
    def run(server: Server, asked: list[Question], concurrency: int) -> Usage:
        calls = trials * sum(question.calls for question in asked)
        with scratch() as folder, server.expecting(calls):
            write_suite(folder, agent, asked)
            command = [plain() / "taximeter", "eval", "suite.yaml", "-j", concurrency, "--trials", trials]
            usage, _ = measured(command, folder, server)
            passed = stored(folder, "SELECT count(*) FROM trials WHERE verdict = 'pass'")
            require("passed trials in the store", passed, trials * len(asked))
            require_stored_calls(folder, calls)
        return usage

    return run


def write_suite(folder: Path, agent: str, asked: Sequence[Question]) -> None:
    with (folder / "cases.jsonl").open("w") as cases:
        for question in asked:
            tools = {"tool_call": question.tool} if question.tool else "no_tool_calls"
            checks = [tools, {"reply_contains": question.answer}]
            print(json.dumps({"name": question.name, "prompt": question.prompt, "checks": checks}), file=cases)
    (folder / "suite.yaml").write_text(f"agent: {json.dumps(str(CONTENDERS / agent))}\ncases: cases.jsonl\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)


def print_machine() -> None:
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{system}, Python {platform.python_version()}, load average {os.getloadavg()[1]:.1f}.")
