"""The entry point: gathers the subcommands, loads `.env`, and turns errors into messages."""

import errno
import gc
import os
import signal
import sys
import threading
from importlib import import_module
from keyword import iskeyword
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from taximeter.cli.parsing import TASKS, Command, CommandsByTask
from taximeter.errors import TaximeterError, UsageError

_EXIT_GRACE_SECONDS = 10


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"taximeter {version('taximeter')}")
        raise typer.Exit


def _before_any_command(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """A priced trace of every model call an LLM agent makes, and evals that read it."""
    from taximeter.run.keys import load_env_file

    load_env_file(Path.cwd())


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=CommandsByTask,
        callback=_before_any_command,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in (name for names in TASKS.values() for name in names):
        module = import_module(f"taximeter.cli.{name}{'_' if iskeyword(name) else ''}")
        parser, settings = getattr(module, "COMMAND_CLASS", Command), getattr(module, "CONTEXT_SETTINGS", None)
        app.command(name, cls=parser, context_settings=settings)(module.command)
    return app


def _restore_signals() -> None:
    """An agent's process pool ends its workers with SIGTERM, which must not interrupt them as it would the run."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def main() -> None:
    # A CI runner cancels with SIGTERM, and a shell starts background jobs deaf to SIGINT. Both should keep the run.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_restore_signals)
    # At the default of 700, the collector takes a seventh of an SDK's import, and a tenth of a run.
    gc.set_threshold(20_000)
    try:
        build_app()(prog_name="taximeter")
    except SystemExit as leaving:
        _exit(leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None))
    except KeyboardInterrupt:
        _exit(130)
    except TaximeterError as error:
        from taximeter.redaction import redact
        from taximeter.report.text import printable

        print(f"error: {printable(redact(str(error)))}", file=sys.stderr)
        _exit(2 if isinstance(error, UsageError) else 3)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _exit(141)
    except Exception as error:
        import traceback

        from taximeter.redaction import redact
        from taximeter.report.files import give_up_on

        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EIO) and not error.filename:
            give_up_on(sys.stdout, error)
            _exit(3)

        # Python would exit 1, which says that the agent regressed.
        print(f"{redact(traceback.format_exc())}error: this is a fault in taximeter; please report it", file=sys.stderr)
        _exit(3)


def _exit(code: int) -> NoReturn:
    if (files := sys.modules.get("taximeter.report.files")) and files.OUTPUT_LOST.is_set():
        code = code or 3
    if lifecycle := sys.modules.get("taximeter.run.lifecycle"):
        lifecycle.refuse_later_calls()
    # Python waits for every thread of an agent's pools, even one that hung until its trial timed out.
    watchdog = threading.Timer(_EXIT_GRACE_SECONDS, os._exit, [code])
    watchdog.daemon = True
    watchdog.start()
    if code == 130:  # or tasks that a second Ctrl-C left behind would each print a traceback
        import logging

        logging.getLogger("asyncio").disabled = True
    gc.freeze()  # collecting the SDKs' thousands of classes would only delay the exit
    sys.exit(code)
