"""`taximeter runs`."""

import sys
from typing import Annotated

import typer

from taximeter.cli import flags


def command(
    limit: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many runs to list.")] = 20,
    json: flags.Json = None,
) -> None:
    """List the stored runs, newest first."""
    from taximeter.report.files import STDOUT
    from taximeter.report.screen import terminal_width
    from taximeter.report.tables import print_lines, runs_table, write_runs_json
    from taximeter.run.outputs import check_output
    from taximeter.store.reader import Store

    if json is not None:
        check_output(json)
    store = Store.open()
    found = store.runs(limit + 1)
    runs = found[:limit]
    running = {run.id for run in runs if run.verdict is None and store.is_running(run.id)}
    if json is not None:
        write_runs_json(runs, running, json)
    if json != STDOUT:
        more = ["... and older runs (-n lists more)"] if len(found) > limit else []
        width = terminal_width(sys.stdout) if sys.stdout.isatty() else None
        print_lines(runs_table(runs, running, width) + more if runs else ["no runs are stored"])
