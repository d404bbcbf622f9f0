import re
from collections import defaultdict
from importlib.util import find_spec

import pytest
import typer.main
from typer.testing import CliRunner

from taximeter.cli.app import build_app

COMMANDS = typer.main.get_command(build_app()).commands


def help_of(*words):
    return CliRunner().invoke(build_app(), [*words, "--help"], prog_name="taximeter").output


def test_every_command_is_listed_once_under_a_task():
    tasks = help_of().partition("\nStart:\n")[2]
    assert sorted(re.findall(r"(?m)^  (\w+)", tasks)) == sorted(COMMANDS)


@pytest.mark.parametrize(
    "usage",
    [
        "init [OPTIONS] [DIR]",
        "eval [OPTIONS] SUITE...",
        "compare [OPTIONS] SUITE... | RUN RUN...",
        "trace [OPTIONS] -- COMMAND...",
        "show [OPTIONS] [RUN] [CASE]",
    ],
)
def test_arguments_are_shown_as_they_are_typed(usage):
    shown = help_of(usage.split()[0])
    assert shown.startswith(f"Usage: taximeter {usage}\n")
    assert "Arguments:" in shown and not re.search(r"<(str|path|list)", shown)


def test_a_flag_takes_the_same_value_in_every_command():
    metavars = defaultdict(set)
    for command in COMMANDS.values():
        for parameter in command.params:
            # Typer before 0.26 has no click of its own, and the newest click clears an argument's help.
            assert parameter.help or (parameter.param_type_name == "argument" and not find_spec("typer._click"))
            if parameter.param_type_name == "option":
                metavars[parameter.opts[-1]].add(parameter.metavar)
            else:
                assert parameter.metavar
    assert {flag: names for flag, names in metavars.items() if len(names) > 1} == {}


@pytest.mark.parametrize(
    ("flag", "companion"),
    [("-k", "--tag"), ("--record", "--rerecord"), ("--replay", "--replay-ignore"), ("--price", "--price-as")],
)
def test_a_command_with_a_flag_has_its_companion(flag, companion):
    for name, command in COMMANDS.items():
        flags = {each for parameter in command.params for each in parameter.opts}
        assert flag not in flags or companion in flags, name
