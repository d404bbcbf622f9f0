"""`taximeter save`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taximeter.cli import flags


def command(
    run: Annotated[str, Argument(metavar="RUN", help=flags.RUN_HELP)],
    case: Annotated[str, Argument(metavar="[CASE]", help="A case's name, or a part of it.")] = "",
    trial: Annotated[
        int | None, Option(metavar="N", help="Which trial. Default: the first that failed, or the first.")
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The new case's name.")] = None,
    suite: Annotated[
        Path | None, Option(metavar="FILE", help="Where to add it. Default: the run's suite, or suite.yaml.")
    ] = None,
) -> None:
    """Add a stored conversation to a suite, as a scripted case."""
    from taximeter.chat.saving import save_trial
    from taximeter.errors import UsageError
    from taximeter.report.screen import Screen
    from taximeter.store.reader import Store

    store = Store.open()
    stored = store.load(run)
    if not store.keeps_text(stored.id):
        raise UsageError(f"run {stored.id} was stored without its text (--store no-text), so there is nothing to save")
    saving = save_trial(stored, case, trial, name, suite and suite.expanduser())
    Screen().write(saving.lines())
    if saving.problem:
        raise UsageError(saving.problem)
