"""Reads exported files into cases: a trace with model calls is a case with one trial."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.importers import conventions
from taximeter.importers.calls import read_call
from taximeter.importers.files import read_spans
from taximeter.importers.messages import decoded
from taximeter.importers.span_tree import SpanTree
from taximeter.importers.spans import ExportedSpan, SpanSorter
from taximeter.importers.tools import ToolPairing
from taximeter.importers.turns import with_turns
from taximeter.records import Call, CaseResult, Trace, Trial
from taximeter.wire.prices import Pricer
from taximeter.wording import counted, listed

_LONGEST_NAME = 60


class TraceImport:
    """One import. `read` takes in all its files, and then `cases` goes through their traces once.

    Nothing is judged, so every verdict is `error`, which stands for none.
    """

    def __init__(self, pricer: Pricer) -> None:
        self.other_calls: list[Call] = []
        """Those that our own export gave to a run and to none of its trials."""
        self.empty_traces = 0
        self._pricer, self._sorter = pricer, SpanSorter()
        self._names: set[str] = set()
        self._call_ids: set[str] = set()

    def read(self, paths: Iterable[Path]) -> None:
        for path in paths:
            try:
                for span in read_spans(path):
                    self._sorter.add(span)
            except RecursionError:
                raise UsageError(f"{path}: a span is nested too deep") from None
            except sqlite3.OperationalError as error:
                advice = "free some space, or set TMPDIR to another folder"
                raise UsageError(f"{path}: its spans do not fit in a temporary file ({error}); {advice}") from None

    def cases(self) -> Iterator[CaseResult]:
        for spans in filter(None, self._sorter.traces()):
            try:
                case = self._case(SpanTree(spans))
            except RecursionError:
                raise UsageError(f"trace {spans[0].trace_id}: a message is nested too deep") from None
            if case:
                yield case

    def close(self) -> None:
        self._sorter.close()

    def _case(self, tree: SpanTree) -> CaseResult | None:
        totals = tree.lone_totals(self._sorter.has_steps_of)
        found = [(read_call(same, tree.kinds[same[0].id], self._pricer), same[0]) for same in tree.model_calls()]
        found += [(self._total(span), span) for span in totals]
        # Our own export of a grading repeats the calls of the run that it graded.
        found = sorted((each for each in found if self._is_new(each[0])), key=lambda each: each[0].started_at)
        if not found:
            is_wrapper = any(span.first("taximeter.run.id", "ai.operationId") for span in tree.spans.values())
            self.empty_traces += not is_wrapper
            return None
        spans = [span for _, span in found]
        pairing = ToolPairing(tree, [call for call, _ in found], spans)
        calls, turns = with_turns(tree, pairing.calls(), spans)
        around = [spans[0], *tree.ancestors(spans[0])]
        if around[-1].first("taximeter.run.cost_usd") is not None:
            self.other_calls += calls
            return None
        start = min((span.start for span in tree.spans.values() if span.start), default=0.0)
        trial = Trial(
            case=self._name(tree, around),
            verdict="error",
            turns=turns,
            notes=tuple(_notes(around[-1], pairing.unasked, totals)),
            trace=Trace(calls),
            started_at=start,
            seconds=max(0.0, *(span.end - start for span in tree.spans.values())),
        )
        tags = decoded(around[-1].first("langfuse.trace.tags", "tag.tags"))
        named = tuple(tag for tag in tags if isinstance(tag, str)) if isinstance(tags, list) else ()
        return CaseResult(name=trial.case, verdict="error", trials=(trial,), tags=named)

    def _total(self, span: ExportedSpan) -> Call:
        kind = "embeddings" if "embed" in conventions.vercel_operation(span) else "chat"
        call = read_call([span], kind, self._pricer)
        return replace(call, gaps=(*call.gaps, "tools")) if kind == "chat" else call

    def _is_new(self, call: Call) -> bool:
        is_new = call.id not in self._call_ids
        self._call_ids.add(call.id)
        return is_new

    def _name(self, tree: SpanTree, around: list[ExportedSpan]) -> str:
        """The trace's own name, or else its outermost agent's or its root's, and the start of its id."""
        root = around[-1]
        agent = next((span for span in reversed(around) if tree.kinds[span.id] == "agent"), root)
        title = (root.name if root.id.startswith("trace ") else "") or agent.name or "trace"
        title = " ".join(title.split())[:_LONGEST_NAME]
        if own := root.text("taximeter.case"):
            choices = [own, f"{own} #{root.first('taximeter.trial.number')}", f"{own} {root.trace_id}"]
        else:
            choices = [f"{title} {root.trace_id[:8]}", f"{title} {root.trace_id}"]
        name = next((choice for choice in choices if choice not in self._names), choices[-1])
        self._names.add(name)
        return name


def _notes(root: ExportedSpan, unasked: list[str], totals: list[ExportedSpan]) -> Iterator[str]:
    if root.error is not None and not root.first("taximeter.run.id"):
        yield f"the trace ended in an error: {root.error or 'no message was exported'}"
    if unasked:
        yield f"no model call asked for these tools, which also ran: {listed(list(dict.fromkeys(unasked)), 5)}"
    if totals:
        yield f"{counted(len(totals), 'span')} gave only a total of tokens, which counts as one call"
