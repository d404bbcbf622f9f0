"""Tools made from plain functions."""

import inspect
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_type_hints

from taximeter.concurrency import call_either
from taximeter.errors import UsageError
from taximeter.models.fixes import VALID_NAME
from taximeter.records import ToolSpec


class ToolError(Exception):
    """Its message goes to the model as it is."""


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any]], Awaitable[str]]
    subagent: Any = None
    """The `Agent` behind it, whose own step limit stands in for the tool timeout."""


def function_tool(function: Callable[..., Any], *, name: str | None = None, description: str | None = None) -> Tool:
    """The schema comes from the signature, and the descriptions from the docstring."""
    from docstring_parser import parse
    from pydantic import ValidationError

    plain = function.func if isinstance(function, partial) else function
    name = name or getattr(plain, "__name__", type(plain).__name__)
    if not VALID_NAME.fullmatch(name):
        raise UsageError(f"{name!r} cannot name a tool: use 1 to 64 letters, digits, '_' or '-' (so no lambda)")
    docstring = parse(inspect.getdoc(plain) or "")
    parameters = _parameters(function, plain)
    model = _arguments_model(name, parameters, {item.arg_name: item.description for item in docstring.params})

    async def run(arguments: dict[str, Any]) -> str:
        try:
            valid = model.model_validate(arguments)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
            raise ToolError(f"invalid arguments for {name!r}: {problems}") from None
        values = [(parameter, getattr(valid, f"p{index}")) for index, parameter in enumerate(parameters)]
        by_position = [value for parameter, value in values if parameter.kind is parameter.POSITIONAL_ONLY]
        by_name = {parameter.name: value for parameter, value in values[len(by_position) :]}
        return _as_text(await call_either(function, *by_position, **by_name))

    summary = "\n\n".join(filter(None, (docstring.short_description, docstring.long_description)))
    return Tool(ToolSpec(name, description or summary, _without_titles(model.model_json_schema())), run)


def _parameters(function: Callable[..., Any], plain: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that the model fills in, with their annotations resolved."""
    try:
        hints = get_type_hints(plain if inspect.isroutine(plain) else type(plain).__call__, include_extras=True)
    except NameError as error:
        raise UsageError(f"cannot read the annotations of the tool {plain!r}: {error}") from None
    bound = function.keywords if isinstance(function, partial) else {}
    return [
        parameter.replace(annotation=hints.get(parameter.name, Any))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and parameter.name not in bound
    ]


def _arguments_model(name: str, parameters: list[inspect.Parameter], descriptions: dict[str, str | None]) -> Any:
    from pydantic import ConfigDict, Field, PydanticUserError, create_model

    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        # Under an alias, since a parameter may be called `schema`, `json` or `model_name`.
        options: dict[str, Any] = {"alias": parameter.name}
        if description := descriptions.get(parameter.name):
            options["description"] = description
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"p{index}"] = (Annotated[parameter.annotation, Field(**options)], default)
    try:
        return create_model("Arguments", __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)
    except PydanticUserError as error:
        raise UsageError(f"the tool {name!r} has a parameter that JSON cannot carry: {error.message}") from None


def _without_titles(schema: dict[str, Any]) -> dict[str, Any]:
    """Titles repeat the names, and are paid for on every call."""
    schema.pop("title", None)
    for child in (*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()):
        _without_titles(child)
    return schema


def _as_text(result: object) -> str:
    if isinstance(result, str):
        return result
    from pydantic_core import to_jsonable_python

    plain = to_jsonable_python(result, fallback=str, bytes_mode="base64")
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
