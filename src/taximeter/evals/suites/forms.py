"""Makes checks from the forms in which suite files write them."""

import inspect
import os
import re
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError, did_you_mean
from taximeter.evals.cases import Check
from taximeter.evals.checks import arguments, context, limits, reply, tools
from taximeter.evals.checks.judge import expect_judge
from taximeter.evals.checks.logic import expect_any_of, expect_not
from taximeter.evals.checks.reply_json import expect_reply_json
from taximeter.evals.suites import values
from taximeter.evals.suites.hooks import function_and_args
from taximeter.evals.suites.imports import import_object, is_reference
from taximeter.evals.suites.nodes import At, Map
from taximeter.evals.suites.parsing import LARGEST_FILE, parse_json, parse_yaml
from taximeter.textfiles import read_text


@dataclass(frozen=True)
class Form:
    """`name: value` gives the factory's first argument, and `name: {key: value}` names its arguments."""

    factory: Callable[..., Check]

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.factory).parameters)

    @cached_property
    def needs_value(self) -> bool:
        return not arguments.accepts(self.factory, 0)

    @cached_property
    def takes_value(self) -> bool:
        return arguments.accepts(self.factory, 1)


FORMS = {
    factory.__name__.removeprefix("expect_"): Form(factory)
    for factory in (
        tools.expect_tool_call,
        tools.expect_tool_calls,
        tools.expect_tool_order,
        tools.expect_no_tool_calls,
        tools.expect_no_tool_errors,
        tools.expect_no_repeated_calls,
        reply.expect_reply_contains,
        reply.expect_reply_lacks,
        reply.expect_reply_matches,
        reply.expect_reply_number,
        expect_reply_json,
        limits.expect_max_cost,
        limits.expect_max_calls,
        limits.expect_max_tokens,
        limits.expect_max_seconds,
        limits.expect_min_cache_share,
        context.expect_compaction,
        context.expect_not_in_context,
        expect_judge,
    )
}
CHECK_NAMES = (*FORMS, "any_of", "not", "python")


_FILE_NAME = re.compile(r"[^\n]{1,200}\.(?:md|markdown|txt|rst|html|json|ya?ml|csv)", re.IGNORECASE)


def _tool_list(value: object) -> list[object]:
    if isinstance(value, str):
        return list(values.names(value, "the tool's name"))
    return [_tool_item(item) for item in values.as_list(value)]


def _tool_item(item: object) -> object:
    if not isinstance(item, Mapping):
        return item
    given = values.fields(item, ("name", "args"), "an expected tool call")
    return {key: values.tool_arguments(value) for key, value in given.items() if not values.is_null(value)}


def _words(value: object) -> object:
    for item in values.as_list(value):
        if isinstance(item, Map):
            values.text(item, "the text")
    return value


_whole = partial(values.number, whole=True)
_dollars = partial(values.number, unit="$")
# By argument, or by check and argument. Any other is passed on as it is.
_READERS: dict[str, Callable[[Any], object]] = {
    "args": values.tool_arguments,
    "times": _whole,
    "examples": values.as_list,
    "text": _words,
    "value": _dollars,
    "tolerance": _dollars,
    "dollars": _dollars,
    "tokens": _whole,
    "seconds": partial(values.number, unit="s"),
    "share": values.share,
    "calls": _tool_list,
    "max_calls.calls": _whole,
    "no_tool_calls.name": partial(values.names, what="the tool's name"),
    "reply_matches.pattern": lambda value: values.text(value, "the pattern") if isinstance(value, list) else value,
}


class CheckReader:
    """Reads the checks of one suite, whose paths are relative to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._functions: dict[str, Any] = {}

    def checks(self, value: object) -> tuple[Check, ...]:
        """A list of checks, a mapping of several, or a single one."""
        if isinstance(value, Mapping):
            return tuple(self._named(name, argument) for name, argument in value.items())
        return tuple(map(self._check, values.as_list(value)))

    def _check(self, item: object) -> Check:
        with At(item):
            if item is None or item == {}:
                raise UsageError("a check is blank")
            if isinstance(item, str):
                return self._bare(item.strip())
            if not isinstance(item, Mapping):
                return arguments.check(item)
            name, *others = item
            if others:
                with At(others[0]):
                    raise UsageError(_several_keys(name, others[0]))
            return self._named(name, item[name])

    def _bare(self, name: str) -> Check:
        before, colon, after = name.partition(":")
        if colon and before in CHECK_NAMES:
            raise UsageError(f"write the check as {before}: {after.strip()} (unquoted, with a space after the colon)")
        if is_reference(name):
            return self._function(name)
        _refuse_unknown(name)
        if name not in FORMS or FORMS[name].needs_value:
            raise UsageError(f"{name} needs a value, as in '{name}: ...'")
        return FORMS[name].factory()

    def _named(self, name: object, value: Any) -> Check:
        with At(name):
            name = _refuse_unknown(name)
            if value is None and (name not in FORMS or FORMS[name].needs_value or name == "tool_call"):
                hint = " (in YAML, a text that starts with # needs quotes)" if name.startswith("reply_") else ""
                raise UsageError(f"{name} is blank{hint}")
            if name == "any_of":
                return expect_any_of(*self.checks(value))
            if name == "not":
                return self._negation(value)
            if name == "python":
                return self._function(*function_and_args(value, "python"))
            given = _long_form(name, value)
            return FORMS[name].factory(**{key: self._argument(name, key, given[key]) for key in given})

    def _negation(self, value: object) -> Check:
        inner = self.checks(value)
        if len(inner) != 1:
            raise UsageError("not takes one check; for none of several, write not: {any_of: [...]}")
        return expect_not(inner[0])

    def _argument(self, name: str, key: str, value: Any) -> object:
        with At(value, key):
            if key == "schema":
                return values.json_value(self._schema_file(value) if isinstance(value, str) else value)
            if key == "context":
                return self._text_or_file(values.text(value, "the judge's context"))
            reader = _READERS.get(f"{name}.{key}") or _READERS.get(key)
            return reader(value) if reader else value

    def _schema_file(self, name: str) -> object:
        path = self.folder / name
        if path.suffix.lower() not in (".json", ".yaml", ".yml"):
            raise UsageError(f"reply_json takes a JSON Schema, or the path of a .json or .yaml file; got {name!r}")
        parse = parse_json if path.suffix.lower() == ".json" else parse_yaml
        schema = parse(read_text(path, LARGEST_FILE), str(path))
        if schema is None:
            raise UsageError(f"{path} is empty")
        return schema

    def _text_or_file(self, text: str) -> str:
        """What looks like a file's name must be one, or a misspelt policy.md would be the whole policy."""
        path = self.folder / text.strip().replace("\\", "/")
        is_file = _FILE_NAME.fullmatch(text.strip()) or os.path.isfile(path)  # noqa: PTH113 (Path raises on a long name)
        return values.text(read_text(path, LARGEST_FILE), str(path)) if is_file else text

    def _function(self, function: Any, args: Mapping[str, Any] | None = None) -> Check:
        if not callable(function):
            if (ref := values.text(function, "python")) not in self._functions:
                self._functions[ref] = import_object(ref, self.folder)
            function = self._functions[ref]
        if args and not any(arguments.accepts(function, 2, *args, *state) for state in ((), ("state",))):
            raise UsageError(
                f"{arguments.name_of(function)} does not take (trace, reply) and the args {', '.join(args)}"
            )
        return arguments.check(partial(function, **args) if args else function)


def _refuse_unknown(name: object) -> str:
    if name not in CHECK_NAMES:
        hint = did_you_mean(str(name).removeprefix("expect_"), CHECK_NAMES)
        raise UsageError(f"unknown check {reprlib.repr(name)}{hint or '; the checks are ' + ', '.join(CHECK_NAMES)}")
    return str(name)


def _several_keys(name: object, other: object) -> str:
    form = FORMS.get(_refuse_unknown(name))
    if form and other in form.keys:
        return f"{other!r} belongs inside the check: {name}: {{{form.keys[0]}: ..., {other}: ...}}"
    return f"one list item holds both {name!r} and {other!r}; start each check with its own '-'"


def _long_form(name: str, value: Any) -> Mapping[str, Any]:
    """The factory's arguments by name."""
    form = FORMS[name]
    if not form.needs_value and _is_switched_on(name, value):
        return {}
    if not isinstance(value, Mapping) or (name == "reply_json" and "schema" not in value):
        if not form.takes_value:
            raise UsageError(f"{name} takes no value, got {reprlib.repr(value)}")
        return {form.keys[0]: value}
    required = form.keys[0] if form.needs_value else None
    if required in ("text", "pattern", "criterion") and not any(did_you_mean(str(k), form.keys) for k in value):
        values.text(value, f"the value of {name}")
    given = values.fields(value, form.keys, name)
    for key, item in given.items():
        if item is None and isinstance(given, Map):
            with At(key):
                raise UsageError(f"{key} is blank in {name}")
    if required and required not in given:
        raise UsageError(f"{name} needs {required!r}")
    return {key: item for key, item in given.items() if key == required or not values.is_null(item)}


def _is_switched_on(name: str, value: object) -> bool:
    word = str(value).lower() if isinstance(value, str | bool) else ""
    if word in ("false", "no", "off"):
        raise UsageError(f"'{name}: {value}' checks nothing; remove it, or write 'not: {name}' for its opposite")
    return values.is_null(value) or word in ("true", "yes", "on")
