"""Finds the model calls among the spans of one trace, each once."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from taximeter.importers import conventions
from taximeter.importers.conventions import MODEL_CALLS, SpanKind
from taximeter.importers.spans import ExportedSpan
from taximeter.importers.usage import token_counts

_MOST_IN_FLIGHT = 16


@dataclass(frozen=True, slots=True)
class SpanPlace:
    """The ids of the nearest spans around a span. An agent or a call outside its tool does not count."""

    tool: str | None = None
    agent: str | None = None
    call: str | None = None


class SpanTree:
    """The spans of one trace, while it is being imported. A span whose parent is missing is a root."""

    def __init__(self, spans: list[ExportedSpan]) -> None:
        self.spans = {span.id: conventions.with_event_attributes(span) for span in spans}
        self.kinds: dict[str, SpanKind] = {key: conventions.kind_of(span) for key, span in self.spans.items()}
        self.places: dict[str, SpanPlace] = {}
        self._parents: dict[str, str] = {}
        children = defaultdict(list)
        for span in spans:
            children[span.parent_id].append(span.id)
        # Roots come first. Whatever is left after them has parents that form a circle.
        for root in sorted(spans, key=lambda span: span.parent_id in self.spans):
            if root.id not in self.places:
                self._place_from(root.id, children)

    def _place_from(self, root: str, children: dict[str, list[str]]) -> None:
        self.places[root], waiting = SpanPlace(), [root]
        while waiting:
            key = waiting.pop()
            place, kind = self.places[key], self.kinds[key]
            if kind == "tool":
                place = SpanPlace(tool=key)
            elif kind == "agent":
                place = SpanPlace(place.tool, key, place.call)
            elif kind in MODEL_CALLS:
                place = SpanPlace(place.tool, place.agent, key)
            for child in children.get(key, ()):
                if child not in self.places:
                    self.places[child], self._parents[child] = place, key
                    waiting.append(child)

    def ancestors(self, span: ExportedSpan) -> Iterator[ExportedSpan]:
        """The nearest first."""
        key: str | None = span.id
        while key := self._parents.get(key or ""):
            yield self.spans[key]

    def of_kind(self, *kinds: str) -> list[ExportedSpan]:
        return [span for key, span in self.spans.items() if self.kinds[key] in kinds]

    def model_calls(self) -> list[list[ExportedSpan]]:
        """For each call, the spans that describe it, innermost first.

        Frameworks wrap a call in spans that repeat its tokens, or add up those of several, so only the innermost count.
        """
        inner: dict[str, list[ExportedSpan]] = defaultdict(list)
        spans = self.of_kind(*MODEL_CALLS)
        for span in spans:
            if (outer := self.places[span.id].call) and self._may_repeat(self.spans[outer], span):
                inner[outer].append(span)
        calls: list[list[ExportedSpan]] = []
        for span in (span for span in spans if span.id not in inner):
            same = [span]
            while (outer := self.places[same[-1].id].call) and _describes(inner.get(outer, []), same[-1]):
                same.append(self.spans[outer])
            if twin := next((each for each in calls[-_MOST_IN_FLIGHT:] if _are_twins(each[0], span)), None):
                twin.extend(same)
            else:
                calls.append(same)
        return calls

    def _may_repeat(self, outer: ExportedSpan, span: ExportedSpan) -> bool:
        ids = {each.text("gen_ai.response.id") for each in (outer, span)}
        is_another = "" not in ids and len(ids) == 2 and token_counts(outer) != token_counts(span)
        return self.kinds[outer.id] == self.kinds[span.id] and not is_another

    def lone_totals(self, has_steps: Callable[[ExportedSpan], bool]) -> list[ExportedSpan]:
        """The innermost spans that hold tokens although none of their model calls was exported."""
        starts = [span.start for span in self.of_kind(*MODEL_CALLS)]
        covered: set[str] = set()

        def cover(span: ExportedSpan) -> None:
            for outer in self.ancestors(span):
                if outer.id in covered:
                    break
                covered.add(outer.id)

        for span in self.of_kind(*MODEL_CALLS):
            cover(span)
        totals = [span for span in self.of_kind("agent", "other") if span.id not in covered and token_counts(span)]
        for span in totals:
            cover(span)
        return [
            span
            for span in totals
            if span.id not in covered
            and self.places[span.id].call is None
            and not (has_steps(span) or any(span.start <= start <= span.end for start in starts))
        ]


def _describes(inner: list[ExportedSpan], span: ExportedSpan) -> bool:
    """A span around one call, or around failed attempts and then this one, is about this call."""
    return bool(inner) and inner[-1] is span and all(each.error is not None for each in inner[:-1])


def _are_twins(one: ExportedSpan, other: ExportedSpan) -> bool:
    """Two instrumentations that know nothing of each other report one call side by side."""
    if one.name == other.name or other.start >= one.end or one.first("taximeter.call.id"):
        return False
    ids = [each.text("gen_ai.response.id") for each in (one, other)]
    if all(ids):
        return ids[0] == ids[1]
    first, second = token_counts(one), token_counts(other)
    same_tokens = (first.input_tokens, first.output_tokens) == (second.input_tokens, second.output_tokens)
    models = sorted(
        (each.text(*conventions.ANSWERED_MODEL, *conventions.ASKED_MODEL) for each in (one, other)), key=len
    )
    return bool(first) and same_tokens and models[0] in models[1]
