"""What programs may rely on. `interface.json` only ever grows: to add to it, run this file."""

import dataclasses
import inspect
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

import taximeter
from taximeter.api.options import Keywords
from taximeter.cli.app import build_app

PINNED = Path(__file__).with_name("interface.json")
STORED = Path(__file__).with_name("format-1")
# Keys under these are data, such as a tool's arguments or a model's name.
OPEN_ENDED = {"arguments", "parameters", "usage", "settings", "rates", "pass_k", "pass_at_k"}
# Our other packages call these, and the manual does not mention them.
INTERNAL = {"Case.conversation", "Cost.of"}
INTERNAL |= {f"ScriptedModel.{member}" for member in ("check", "complete", "prepare", "window")}


def python_interface():
    for name in taximeter.__all__:
        value = getattr(taximeter, name)
        yield name
        if inspect.isclass(value) and issubclass(value, Exception):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-3])
            continue
        yield from parameters(name, value)
        if inspect.isclass(value):
            fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            for member in {*fields, *(member for member in vars(value) if not member.startswith("_"))}:
                if f"{name}.{member}" in INTERNAL:
                    continue
                yield f"{name}.{member}"
                if inspect.isfunction(method := getattr(value, member, None)):
                    yield from parameters(f"{name}.{member}", method)
    yield from (f"evaluate({option}=)" for option in Keywords.__annotations__)


def parameters(name, function):
    listed = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]
    for position, parameter in enumerate(listed):
        place = "" if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD) else f"{position}: "
        yield f"{name}({place}{parameter.name}{'' if parameter.default is parameter.empty else '='})"


def command_interface():
    for name, command in typer.main.get_command(build_app()).commands.items():
        yield name
        options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
        yield from (f"{name} {flag}{'' if option.is_flag else ' VALUE'}" for option in options for flag in option.opts)


def suite_interface():
    schema = json.loads((Path(taximeter.__file__).parent / "evals/suites/suite.schema.json").read_text())

    def keys(node, owner):
        if isinstance(node, dict):
            for name, child in node.get("properties", {}).items():
                yield f"{owner}.{name}"
                yield from keys(child, f"{owner}.{name}")
            for name, child in node.items():
                yield from () if name in ("properties", "$defs", "definitions") else keys(child, owner)
        elif isinstance(node, list):
            yield from (key for child in node for key in keys(child, owner))

    yield from keys(schema, "suite")
    for name, definition in (schema.get("$defs") or schema["definitions"]).items():
        yield from keys(definition, name)


def json_interface():
    def keys(value, path):
        if isinstance(value, list):
            yield from (key for item in value for key in keys(item, path))
        elif isinstance(value, dict):
            for key, item in value.items():
                yield f"{path}.{key}"
                yield from () if key in OPEN_ENDED or key.startswith("cost_by") else keys(item, f"{path}.{key}")

    with tempfile.TemporaryDirectory() as folder:
        runner = CliRunner(env={"TAXIMETER_DIR": shutil.copytree(STORED / "store", f"{folder}/store")})

        def report(*words):
            return json.loads(runner.invoke(build_app(), [*words, "--json", "-"], catch_exceptions=False).stdout)

        yield from keys(runs := report("runs"), "runs")
        yield from keys(report("cost", "--by", "agent"), "cost")
        for run in runs["runs"]:
            yield from keys(report("show", run["id"]), "session" if run["kind"] == "chat" else "eval")


PARTS = {"python": python_interface, "commands": command_interface, "suite": suite_interface, "json": json_interface}


@pytest.mark.parametrize("part", PARTS)
def test_nothing_public_has_gone_and_nothing_has_become_public_unnoticed(part):
    pinned, now = set(json.loads(PINNED.read_text())[part]), set(PARTS[part]())
    assert not pinned - now, "this breaks programs that were written against a release"
    assert not now - pinned, f"if these are meant to be public for good, run: python {os.path.relpath(__file__)}"


if __name__ == "__main__":
    before = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    grown = {part: sorted({*before.get(part, ()), *listed()}) for part, listed in PARTS.items()}
    PINNED.write_text(json.dumps(grown, indent=1) + "\n")
