"""The entry point: gathers the subcommands, loads `.env`, and turns errors into messages."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from taximeter.errors import TaximeterError, UsageError

_PANELS = {
    "Start": ("demo", "init", "chat"),
    "Meter and test": ("eval", "trace", "grade", "baseline", "audit"),
    "Stored runs": ("runs", "show", "view", "diff", "cost", "export", "prune"),
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"taximeter {version('taximeter')}")
        raise typer.Exit


def _before_any_command(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """A priced trace of every model call an LLM agent makes, and evals that read it."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_before_any_command,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for names in _PANELS.values():
        for name in names:
            if find_spec(f"taximeter.cli.{name}"):
                app.command(name)(import_module(f"taximeter.cli.{name}").command)
    return app


def main() -> None:
    try:
        build_app()(prog_name="taximeter")
    except TaximeterError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 3)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
