"""The check that a reply is JSON of a given shape."""

import json
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn, Self

from taximeter.errors import UsageError
from taximeter.evals.checks import patterns
from taximeter.evals.checks.base import Finding, SyncCheck, clipped
from taximeter.evals.checks.evidence import Need
from taximeter.evals.checks.reply import shown_reply
from taximeter.records import Trace

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
# Keywords of the standard that have no validator of their own.
_OTHER_KEYWORDS = frozenset(
    {"$anchor", "$comment", "$defs", "$dynamicAnchor", "$id", "$schema", "default", "definitions", "deprecated"}
    | {"description", "else", "example", "examples", "exclusiveMaximum", "exclusiveMinimum", "id", "maxContains"}
    | {"minContains", "readOnly", "then", "title", "writeOnly"}
)


def expect_reply_json(schema: Mapping[str, Any] | None = None) -> SyncCheck:
    """The whole reply is JSON, bare or in one code fence, and fits the JSON Schema. No `$ref` is ever fetched."""
    if schema is None:
        return ReplyJson(None)
    if not isinstance(schema, Mapping):
        raise UsageError(f"the schema must be a mapping, got {reprlib.repr(schema)}")
    try:
        spelling = json.dumps(dict(schema), sort_keys=True)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"the schema is not JSON: {error}") from None
    _validator(spelling)
    return ReplyJson(spelling)


@dataclass(frozen=True)
class ReplyJson(SyncCheck):
    schema: str | None
    """As JSON text, which can be pickled and looked up in the cache of validators."""

    @property
    def uses_patterns(self) -> bool:
        return '"pattern' in (self.schema or "")

    def examine(self, trace: Trace, reply: str) -> Finding:
        expected = "the reply to be JSON" + (" that fits the schema" if self.schema else "")
        fenced = _FENCED.fullmatch(reply.strip())
        try:
            value = json.loads(fenced[1] if fenced else reply, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            return Finding(False, expected, f"{shown_reply(reply)} ({error})", needs=Need.REPLY)
        if self.schema:
            from jsonschema.exceptions import best_match

            if fault := best_match(_validator_for(self.schema, value).iter_errors(value)):
                saw = f"{shown_reply(reply)} (at {fault.json_path}: {clipped(fault.message)})"
                return Finding(False, expected, saw, needs=Need.REPLY)
        return Finding(True, expected, shown_reply(reply), needs=Need.REPLY)


def _pattern(validator: Any, pattern: str, instance: object, schema: object) -> Iterator[Exception]:
    """The `pattern` keyword, under a time limit."""
    from jsonschema import ValidationError

    if isinstance(instance, str) and not patterns.search(re.compile(pattern), instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


class _MatchedKeys(str):
    """A pattern that matches just these keys, and reads in a message as the pattern that found them."""

    written: str

    def __new__(cls, written: str, keys: Iterable[str], number: int) -> Self:
        pattern = re.compile(written)
        found = [re.escape(key) for key in keys if patterns.search(pattern, key)] or ["(?!)"]
        # The comment keeps two patterns that found the same keys apart.
        made = super().__new__(cls, rf"(?#{number})\A(?:{'|'.join(found)})\Z")
        made.written = written
        return made

    def __repr__(self) -> str:
        return repr(self.written)


def _validator_for(spelling: str, value: object) -> "Validator":
    """Three keywords match `patternProperties` with no time limit, so the value's keys are matched here first."""
    validator = _validator(spelling)
    # A `$ref` that leads through a pattern needs it as it was written.
    if '"patternProperties"' not in spelling or "/patternProperties/" in spelling:
        return validator
    from referencing import Registry

    schema, keys = deepcopy(validator.schema), set(_keys_in(value))
    for part in list(_subschemas(schema, validator.META_SCHEMA["$schema"])):
        if written := part.get("patternProperties"):
            part["patternProperties"] = {_MatchedKeys(each, keys, n): written[each] for n, each in enumerate(written)}
    return type(validator)(schema, registry=Registry())


def _keys_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _keys_in(item)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


@lru_cache(maxsize=256)
def _validator(spelling: str) -> "Validator":
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import extend, validator_for
    from referencing import Registry

    schema = json.loads(spelling)
    named = isinstance(schema.get("$schema"), str)
    dialect = validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise UsageError(f"the schema is not valid at {error.json_path}: {clipped(error.message)}") from None
    known = _OTHER_KEYWORDS.union(dialect.VALIDATORS, Draft202012Validator.VALIDATORS)
    if schema and known.isdisjoint(schema):
        raise UsageError(f"the schema has no JSON Schema keyword, so anything would fit it: {clipped(spelling)}")
    for part in _subschemas(schema, dialect.META_SCHEMA["$schema"]):
        _refuse_slips(part, known)
    # jsonschema would go back to its own class, and its own `pattern`, wherever it meets "$schema".
    schema.pop("$schema", None)
    limited: type[Validator] = extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    # With a registry of its own, jsonschema does not download what it cannot find.
    return limited(schema, registry=Registry())


def _subschemas(schema: Any, dialect: str) -> Iterator[dict[str, Any]]:
    from referencing.jsonschema import specification_with

    if isinstance(schema, dict):
        yield schema
        for part in specification_with(dialect).subresources_of(schema):
            yield from _subschemas(part, dialect)


def _refuse_slips(schema: dict[str, Any], known: frozenset[str]) -> None:
    if not str(schema.get("$ref", "#")).startswith("#"):
        raise UsageError(f"the schema refers to {schema['$ref']!r}, which is never fetched: put it under $defs")
    # JSON Schema ignores a keyword that it does not know, so a misspelt one would let everything pass.
    for keyword in sorted(schema.keys() - known):
        if not keyword.startswith("x-") and (close := get_close_matches(keyword, known, n=1, cutoff=0.75)):
            raise UsageError(f"unknown keyword {keyword!r} in the schema; did you mean {close[0]!r}?")
