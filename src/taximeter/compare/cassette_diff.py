"""What a change to cassettes means, for whoever reviews it: the set-up, the cases' behaviour, and the cost."""

import io
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from itertools import zip_longest
from os.path import commonprefix
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal

from taximeter.errors import UsageError
from taximeter.evals.checks.trial_trace import visible_calls
from taximeter.evals.diagnosis.noise import Patterns, masked, masked_route
from taximeter.evals.diagnosis.routes import Route, Step, every_step, route_of
from taximeter.evals.diagnosis.setups import setup_changes, setups_of
from taximeter.metering.cassettes.traces import read_cassettes
from taximeter.records import Call, Cost
from taximeter.report.files import open_report
from taximeter.report.json_report import write_document
from taximeter.report.lines import amount
from taximeter.report.markdown import code, fence, table
from taximeter.report.text import labelled, one_line
from taximeter.wording import counted

Cassettes = Mapping[str, Mapping[int, Sequence[Call]]]
Change = Literal["tools", "arguments", "results", "reply", "prompt", "new", "removed", "same"]

# The order is the reviewer's: what is most likely to matter comes first.
_HEADINGS: dict[Change, tuple[str, str]] = {
    "tools": ("calls other tools", "call other tools"),
    "arguments": ("passes other arguments", "pass other arguments"),
    "results": ("gets other results", "get other results"),
    "reply": ("replies differently", "reply differently"),
    "prompt": ("has another prompt", "have another prompt"),
    "new": ("is new", "are new"),
    "removed": ("was removed", "were removed"),
    "same": ("behaves the same", "behave the same"),
}
_MOST_CASES = 40
_MOST_SETUP_CHANGES = 10
_LONGEST_EXCERPT = 140


@dataclass(frozen=True, slots=True)
class CaseDiff:
    name: str
    change: Change
    before: str = ""
    now: str = ""
    """Excerpts of the first step that differs."""


@dataclass(frozen=True, slots=True)
class CassetteDiff:
    """Two folders of cassettes. They hold no verdicts, so it says what differs and not what is better."""

    labels: tuple[str, str]
    setup: Mapping[str, int]
    """Each change to a prompt, a tool, a model or a setting, with the number of cases that have it."""
    cases: Sequence[CaseDiff]
    costs: tuple[Cost, Cost]
    """Of one trial of each case that both sides have."""

    @property
    def changed(self) -> list[CaseDiff]:
        return [case for case in self.cases if case.change != "same"]

    def lines(self) -> list[str]:
        lines = [
            f"before: {one_line(self.labels[0])}",
            f"now:    {one_line(self.labels[1])}",
            f"cost:   {self._cost()}",
            "",
        ]
        for change, count in list(self.setup.items())[:_MOST_SETUP_CHANGES]:
            lines += labelled(f"in {counted(count, 'case')}:", change)
        lines += [*self._more_setup(), *[""] * bool(self.setup)]
        for case in self.changed:
            lines.append(f"{one_line(case.name, None)}: {_HEADINGS[case.change][0]}")
            lines += [f"  before: {one_line(case.before)}", f"  now:    {one_line(case.now)}"] if case.before else []
        return [*lines, *[""] * bool(self.changed), self._tally()]

    def write_markdown(self, path: str | Path) -> None:
        with open_report(path) as file:
            file.write("\n\n".join(self._markdown_blocks()) + "\n")

    def write_json(self, path: str | Path) -> None:
        sides = {
            name: {"label": label, "cost_of_one_trial_each": cost.dollars, "cost_complete": cost.complete}
            for name, label, cost in zip(("before", "now"), self.labels, self.costs, strict=True)
        }
        setup = [{"change": change, "cases": count} for change, count in self.setup.items()]
        write_document({**sides, "setup": setup, "cases": [*map(asdict, self.cases)]}, path)

    def _markdown_blocks(self) -> Iterator[str]:
        yield f"### Recorded behaviour, against {code(self.labels[0])}"
        yield f"{self._tally()}. Cost: {self._cost()}."
        for change, count in list(self.setup.items())[:_MOST_SETUP_CHANGES]:
            yield f"Changed in {counted(count, 'case')}:\n\n{fence(change.splitlines())}"
        yield from self._more_setup()
        rows = [
            [
                code(case.name),
                _HEADINGS[case.change][0],
                *(code(text) if text else "" for text in (case.before, case.now)),
            ]
            for case in self.changed[:_MOST_CASES]
        ]
        yield from table(["Case", "Change", "Before", "Now"], rows, len(self.changed), "case")

    def _more_setup(self) -> list[str]:
        rest = len(self.setup) - _MOST_SETUP_CHANGES
        return [f"... and {counted(rest, 'more change')} to the set-up, which --json lists"] if rest > 0 else []

    def _tally(self) -> str:
        counts = Counter(case.change for case in self.cases)
        parts = [f"{count} {_HEADINGS[change][count > 1]}" for change, count in counts.items()]
        return f"{counted(len(self.cases), 'case')}: {', '.join(parts)}"

    def _cost(self) -> str:
        was, now = self.costs
        if not was.calls and not now.calls:
            return "no case to compare"
        rise = f" ({now.dollars / was.dollars - 1:+.0%})" if was.complete and now.complete and was.dollars else ""
        return f"{amount(was)} -> {amount(now)}{rise} for one trial of each case that both have"


def diff_cassettes(first: str, second: str | None, ignore: Patterns = ()) -> CassetteDiff:
    """Two folders, or a folder and a git revision in either order. The revision, by default HEAD, is the older side."""
    old: Cassettes
    if second is not None and Path(first).is_dir() and Path(second).is_dir():
        labels, old, new = (first, second), read_cassettes(Path(first)), read_cassettes(Path(second))
    else:
        folder, revision = (first, second or "HEAD") if Path(first).is_dir() else (second or first, first)
        labels, old, new = (revision, folder), _at_revision(revision, Path(folder)), read_cassettes(Path(folder))
    if not (old or new):
        raise UsageError(f"neither {labels[0]} nor {labels[1]} holds a cassette; make some with `eval --record`")
    both = [name for name in new if old.get(name) and new[name]]
    setup = Counter[str]()
    for name in both:
        before, after = (setups_of(map(visible_calls, side[name].values())) for side in (old, new))
        setup.update(setup_changes(before, after, ignore))
    cases = [_case_diff(name, old.get(name), new.get(name), ignore) for name in sorted({*old, *new})]
    cases.sort(key=lambda case: list(_HEADINGS).index(case.change))
    was, now = (sum((_mean_cost(side[name]) for name in both), Cost()) for side in (old, new))
    return CassetteDiff(labels, dict(setup.most_common()), cases, (was, now))


def _at_revision(revision: str, folder: Path) -> Cassettes:
    """The folder as it was then. It is empty if it did not exist."""

    def git(*arguments: str, stdin: bytes = b"") -> bytes:
        try:
            done = subprocess.run(["git", "-C", folder, *arguments], input=stdin, capture_output=True)
        except OSError as error:
            raise UsageError(f"{revision} is no folder, and git cannot be run: {error.strerror}") from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip()
            raise UsageError(f"{revision} is neither a folder nor a revision that git has fetched: {cause}")
        return done.stdout

    commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    entries = [entry.split(None, 3) for entry in git("ls-tree", "-r", "-z", commit).split(b"\0") if entry]
    blobs = [(name, PurePosixPath(path.decode(errors="replace"))) for _, kind, name, path in entries if kind == b"blob"]
    contents = io.BytesIO(git("cat-file", "--batch", stdin=b"".join(name + b"\n" for name, _ in blobs)))
    with TemporaryDirectory() as copy:
        for _, path in blobs:
            content = contents.read(int(contents.readline().split()[2]) + 1)[:-1]
            if ".." not in path.parts:
                Path(copy, path).parent.mkdir(parents=True, exist_ok=True)
                Path(copy, path).write_bytes(content)
        try:
            return read_cassettes(Path(copy))
        except UsageError as error:
            raise UsageError(str(error).replace(copy, f"{revision}:{folder}")) from None


def _case_diff(
    name: str, old: Mapping[int, Sequence[Call]] | None, new: Mapping[int, Sequence[Call]] | None, ignore: Patterns
) -> CaseDiff:
    """A trial differs only if it does what none of the old trials did."""
    if old is None or new is None:
        return CaseDiff(name, "new" if old is None else "removed")
    was, now = ([visible_calls(calls) for calls in side.values()] for side in (old, new))
    before, after = ([masked_route(route_of(calls), ignore) for calls in side] or [()] for side in (was, now))
    order = list(_HEADINGS).index
    nearest = (
        max((_difference(name, each, route) for each in before), key=lambda d: order(d.change)) for route in after
    )
    found = min(nearest, key=lambda diff: order(diff.change))
    asked = [masked(_prompts(side[0]) if side else "", ignore) for side in (was, now)]
    return CaseDiff(name, "prompt", *_excerpts(*asked)) if found.change == "same" and asked[0] != asked[1] else found


def _difference(name: str, before: Route, after: Route) -> CaseDiff:
    tools = [[step for step in every_step(route) if step.tool] for route in (before, after)]
    if len({tuple(step.tool for step in steps) for steps in tools}) > 1:
        return CaseDiff(name, "tools", *_excerpts(*(" > ".join(s.tool for s in steps) or "no tool" for steps in tools)))
    for one, other in zip(*tools, strict=True):
        if one.arguments != other.arguments:
            return CaseDiff(name, "arguments", *(f"{s.tool}({s.arguments})" for s in (one, other)))
    # A subagent's answer is its tool's result, and is reworded as often as a reply.
    for one, other in zip(*tools, strict=True):
        if not one.steps and (one.text, one.trouble) != (other.text, other.trouble):
            return CaseDiff(name, "results", *(f"{s.tool}: {s.text or '(no result)'}" for s in (one, other)))
    replies = ([step for step in route if not step.tool] for route in (before, after))
    for one, other in zip_longest(*replies, fillvalue=Step("")):
        if (one.text, one.trouble) != (other.text, other.trouble):
            return CaseDiff(
                name, "reply", *_excerpts(*(f"{s.text or '(none)'} {s.trouble}".strip() for s in (one, other)))
            )
    return CaseDiff(name, "same")


def _prompts(calls: Sequence[Call]) -> str:
    asked = (call.messages[-1] for call in calls if call.parent_id is None and call.messages)
    return " / ".join(message.text for message in asked if message.role == "user")


def _excerpts(one: str, other: str) -> list[str]:
    """Both from a little before where they part."""
    same = len(commonprefix([one, other]))  # noqa: RUF071 (of texts, not of paths)
    start = max(0, same - _LONGEST_EXCERPT // 2) if max(len(one), len(other)) > _LONGEST_EXCERPT else 0
    return [("..." if start else "") + one_line(text[start:], _LONGEST_EXCERPT) or "(none)" for text in (one, other)]


def _mean_cost(trials: Mapping[int, Sequence[Call]]) -> Cost:
    total = Cost.of(call for calls in trials.values() for call in visible_calls(calls))
    return Cost(round(total.dollars / Decimal(len(trials)), 12), Decimal(0), total.calls, total.unknown)
