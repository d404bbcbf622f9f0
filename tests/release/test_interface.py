"""What programs may rely on. `interface.json` and `requests.json` only ever grow: to add to them, run this file."""

import contextlib
import dataclasses
import inspect
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import tomllib
import typing
from importlib.resources import files
from pathlib import Path
from unittest.mock import Mock

import pytest
import typer.main
from typer.testing import CliRunner

import taximeter
from taximeter.audit.sabotage import Kind as SabotageKind
from taximeter.cli.app import build_app
from taximeter.cli.cost import By
from taximeter.compare.cassette_diff import Change as CassetteChange
from taximeter.costs.saving import Saving, SavingKind
from taximeter.pytest_plugin import flags as pytest_flags
from taximeter.records import Before
from taximeter.report.otel_spans import run_span, trial_span
from taximeter.run.options import StoreMode

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from release import fingerprints, sent_requests
from report import samples
from support.provider import FakeProvider

PINNED = Path(__file__).with_name("interface.json")
REQUESTS = Path(__file__).with_name("requests.json")
STORED = Path(__file__).with_name("format-1")
# Keys under these are data, such as a tool's arguments or a model's name.
OPEN_ENDED = {"arguments", "parameters", "usage", "settings", "rates", "pass_k", "pass_at_k"}
# Our other packages call these, and the manual does not mention them.
INTERNAL = {"Case.conversation", "Cost.of"}
INTERNAL |= {f"ScriptedModel.{member}" for member in ("check", "complete", "prepare", "window")}
PUBLIC_TABLES = ("runs", "cases", "trials", "checks", "calls", "unique_calls", "tool_calls")
PRIVATE_COLUMNS = {f"{view}calls.{part}_key" for view in ("", "unique_") for part in ("system", "tools", "history")}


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
    *_, options = inspect.signature(taximeter.evaluate).parameters.values()
    [keywords] = typing.get_args(options.annotation)
    yield from (f"evaluate({option}=)" for option in keywords.__annotations__)


def parameters(name, function):
    listed = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]
    for position, parameter in enumerate(listed):
        prefix = "" if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD) else f"{position}: "
        yield f"{name}({prefix}{parameter.name}{'' if parameter.default is parameter.empty else '='})"


def attribute_interface():
    """What records hold in classes that are not exported, such as `Run.stop.cause`. Those classes may be renamed."""
    exported = [getattr(taximeter, name) for name in taximeter.__all__]

    def below(hint, path):
        if typing.get_origin(hint) is typing.Literal:
            yield from (f"{path} can be {value!r}" for value in typing.get_args(hint))
        elif typing.get_args(hint):
            yield from (entry for part in typing.get_args(hint) for entry in below(part, path))
        elif inspect.isclass(hint) and hint.__module__.startswith("taximeter.") and hint not in exported:
            if issubclass(hint, str):
                yield f"{path} is text"
            hints = typing.get_type_hints(hint)
            for name in {name for name in (*hints, *vars(hint)) if not name.startswith("_")}:
                yield f"{path}.{name}"
                yield from below(hints.get(name), f"{path}.{name}")

    for record in filter(dataclasses.is_dataclass, exported):
        for name, hint in typing.get_type_hints(record).items():
            yield from () if name.startswith("_") else below(hint, f"{record.__name__}.{name}")


def default_interface():
    def defaults(name, function):
        for parameter in inspect.signature(function).parameters.values():
            if parameter.default is not parameter.empty:
                yield f"{name}({parameter.name}={parameter.default!r})"

    for name in taximeter.__all__:
        value = getattr(taximeter, name)
        if not inspect.isclass(value):
            yield from defaults(name, value)
        elif not issubclass(value, Exception):
            yield from defaults(name, value)
            for member, method in inspect.getmembers(value, inspect.isfunction):
                if member in vars(value) and not member.startswith("_") and f"{name}.{member}" not in INTERNAL:
                    yield from defaults(f"{name}.{member}", method)
    for name, command in typer.main.get_command(build_app()).commands.items():
        for position, parameter in enumerate(command.params):
            default = getattr(parameter.default, "value", parameter.default)
            label = parameter.opts[0] if parameter.param_type_name == "option" else f"argument {position}"
            yield f"{name} {label} " + ("is required" if parameter.required else f"defaults to {default}")


def command_interface():
    for name, command in typer.main.get_command(build_app()).commands.items():
        yield name
        options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
        yield from (f"{name} {flag}{'' if option.is_flag else ' VALUE'}" for option in options for flag in option.opts)


def suite_interface():
    # The manual gives this path, and users' scripts read it.
    schema = json.loads((files("taximeter.evals.suites") / "suite.schema.json").read_text())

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


def json_keys(value, path):
    if isinstance(value, list):
        yield from (key for item in value for key in json_keys(item, path))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from () if key in OPEN_ENDED or key.startswith("cost_by") else json_keys(item, f"{path}.{key}")


@contextlib.contextmanager
def project(**environment):
    """Work in a copy of the first release's files, with a function that gives a command's JSON."""
    runner = CliRunner(env={"TAXIMETER_DIR": "store", **environment})

    def report(*words):
        return json.loads(runner.invoke(build_app(), [*words, "--json", "-"], catch_exceptions=False).stdout)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(shutil.copytree(STORED, f"{folder}/project")):
        yield report


def json_interface():
    with project() as report:
        yield from json_keys(runs := report("runs"), "runs")
        yield from json_keys(report("cost", "--by", "agent"), "cost")
        for run in runs["runs"]:
            yield from json_keys(report("show", run["id"]), "session" if run["kind"] == "chat" else "eval")


def analysis_interface():
    with project() as report:
        shutil.copy(STORED.with_name("format-2") / "labels.csv", ".")
        first, second = (report("eval", "suite.yaml", "--replay", "cassettes")["id"] for _ in range(2))
        yield from json_keys(report("compare", first, second, "--margin", "5%"), "compare")
        yield from json_keys(report("diff", first, second), "diff")
        yield from json_keys(report("savings", first), "savings")
        yield from json_keys(report("cost", first, "--by", "content"), "content")
        yield from json_keys(report("grade", "suite.yaml", first, "--labels", "labels.csv")["agreement"], "agreement")


def audit_interface():
    cases = [
        {"name": "too lax", "prompt": "What is 6 * 7?", "checks": [{"max_calls": 9}]},
        {"name": "failing", "prompt": "Hello", "checks": [{"reply_contains": "zebra"}]},
    ]
    with FakeProvider() as provider, project(**provider.environment) as report:
        Path("audited.json").write_text(json.dumps({"agent": "support.agents:assistant", "cases": cases}))
        yield from json_keys(report("audit", "audited.json", "--yes"), "audit")
        yield from json_keys(report("audit", "audited.json", "--yes", "--budget", "0.0001"), "audit")


def changes_interface():
    """The keys that appear only when something has changed or gone wrong, which the reports above leave empty."""
    cases = [{"name": "sums", "prompt": "What is 6 * 7?", "checks": [{"reply_contains": "42"}]}]
    with FakeProvider() as provider, project(**provider.environment) as report:
        Path("sums.json").write_text(json.dumps({"agent": "support.agents:assistant", "cases": cases}))
        first = report("eval", "sums.json", "--record", "before")
        yield from json_keys(first["cases"][0]["trials"][0]["checks"], "eval.cases.trials.checks")
        yield from json_keys(report("show", report("audit", "sums.json", "--yes")["id"])["findings"], "eval.findings")
        provider.respond = lambda seen: "No idea."
        second = report("eval", "sums.json", "--record", "now", "--model", "anthropic:claude-opus-4-5")
        yield from json_keys(report("compare", first["id"], second["id"])["changed_cases"], "compare.changed_cases")
        yield from json_keys(report("diff", first["id"], second["id"])["causes"], "diff.causes")
        yield from json_keys(report("diff", "before", "now"), "cassette diff")
    # Both are written field by field, and a run with something to save would be slow to make.
    yield from (f"savings.findings.{field.name}" for field in dataclasses.fields(Saving))
    yield from (f"eval.cases.before.{field.name}" for field in dataclasses.fields(Before))


def word_interface():
    """The words that a script may pass to a flag, or test a JSON value against."""
    kinds = {"saving": SavingKind, "sabotage": SabotageKind, "cassette change": CassetteChange, "--store": StoreMode}
    yield from (f"{name} {word}" for name, kind in kinds.items() for word in typing.get_args(kind))
    yield from (f"cost --by {each.value}" for each in By)


def pytest_interface():
    parser = Mock()
    pytest_flags.add_to(parser)
    yield from (call.args[0] for call in parser.getgroup().addoption.call_args_list + parser.addini.call_args_list)


def setting_interface():
    """The variables that the docs name and the code reads, and the extras."""
    root = Path(__file__).parents[2]
    documented, read = (
        {name for path in root.glob(paths) for name in re.findall(r"TAXIMETER_\w+", path.read_text())}
        for paths in ("docs/**/*.md", "src/**/*.py")
    )
    yield from documented & read
    extras = tomllib.loads((root / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    yield from (f"taximeter[{extra}]" for extra in extras)


def span_interface():
    """Dashboards query these attributes, and `import` reads them from the exports of earlier releases."""

    def names(span):
        yield from (*span.attributes, *(span.evaluation or ()))
        yield from (name for child in span.children for name in names(child))

    trial = samples.trial(calls=samples.delegation())
    run = samples.run(samples.case("asks", trial, trial))
    yield from names(trial_span(run, trial, include_text=True))
    yield from names(run_span(run, include_text=True))


def sql_interface():
    """Of a new store and of one that the first release wrote, once a run has been added to it."""
    columns = []
    case = {"name": "echoes", "prompt": "hi", "unmetered": True, "checks": [{"reply_contains": "hi"}]}
    for store in ("new", "store"):
        with project(TAXIMETER_DIR=store) as report:
            Path("echo.json").write_text(json.dumps({"agent": "string:capwords", "cases": [case]}))
            assert report("eval", "echo.json")["verdict"] == "pass"
            with contextlib.closing(sqlite3.connect(f"{store}/runs.db")) as database:
                described = {table: database.execute(f"SELECT * FROM {table}").description for table in PUBLIC_TABLES}
        columns.append({f"{table}.{column[0]}" for table in described for column in described[table]})
    assert columns[0] == columns[1]
    return columns[0] - PRIVATE_COLUMNS


PARTS = {
    "python": python_interface,
    "commands": command_interface,
    "suite": suite_interface,
    "json": json_interface,
    "attributes": attribute_interface,
    "defaults": default_interface,
    "analysis": analysis_interface,
    "audit": audit_interface,
    "changes": changes_interface,
    "words": word_interface,
    "pytest": pytest_interface,
    "settings": setting_interface,
    "spans": span_interface,
    "sql": sql_interface,
    "fingerprints": fingerprints.fingerprints,
}


@pytest.mark.parametrize("part", PARTS)
def test_nothing_public_has_gone_and_nothing_has_become_public_unnoticed(part):
    pinned, now = set(json.loads(PINNED.read_text())[part]), set(PARTS[part]())
    assert not pinned - now, "this breaks programs or baselines that were written against a release"
    assert not now - pinned, f"if these are meant to be public for good, run: python {os.path.relpath(__file__)}"


@pytest.mark.parametrize("name", json.loads(REQUESTS.read_text()) | sent_requests.SCENARIOS)
def test_the_requests_are_those_in_users_cassettes(name):
    # As text, because the order of a tool's parameters is part of what the model reads.
    pinned = json.dumps(json.loads(REQUESTS.read_text())[name], indent=1)
    assert json.dumps(sent_requests.requests_of(name), indent=1) == pinned


@pytest.mark.parametrize("factory", [name for name in taximeter.__all__ if name.startswith("expect_")])
def test_each_check_and_option_has_a_pinned_fingerprint(factory):
    """To mend a failure, add lines to `fingerprints.py` and run this file."""
    signature = inspect.signature(getattr(taximeter, factory))
    names = fingerprints.public_names()
    spy = {factory: lambda *values, **keywords: set(signature.bind(*values, **keywords).arguments)}
    calls = [source for source in fingerprints.PYTHON if source.startswith(f"{factory}(")]
    given = [eval(source, names | spy) for source in calls]
    forms = [form for form in fingerprints.YAML if form.partition(":")[0] == factory.removeprefix("expect_")]
    assert given and forms
    for name, parameter in signature.parameters.items():
        assert any(name in each for each in given), f"no pin from Python with {name}"
        if parameter.default is not parameter.empty:
            assert any(name not in each for each in given), f"no pin from Python without {name}"
            assert any(re.search(rf"\b{name}:", form) for form in forms), f"no pin from YAML with {name}"


if __name__ == "__main__":
    before = json.loads(PINNED.read_text())
    now = {part: set(listed()) for part, listed in PARTS.items()}
    if gone := [entry for part in before for entry in before[part] if entry not in now[part]]:
        sys.exit("\n  ".join(["nothing was added, because these have gone or changed:", *gone]))
    PINNED.write_text(json.dumps({part: sorted(entries) for part, entries in now.items()}, indent=1) + "\n")
    sent = json.loads(REQUESTS.read_text())
    sent |= {name: sent_requests.requests_of(name) for name in sent_requests.SCENARIOS if name not in sent}
    REQUESTS.write_text(json.dumps(sent, indent=1) + "\n")
