"""`taximeter view`: a stored run as a page in the browser."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from taximeter.cli import flags

if TYPE_CHECKING:
    from taximeter.records import Run, RunSummary
    from taximeter.store.reader import Store

_RECENT_RUNS = 30
_COMPARABLE_KINDS = {"eval": ("eval", "baseline"), "baseline": ("eval", "baseline"), "grade": ("grade",)}


def command(
    run: flags.Run = None,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="FILE", help="The page to write. Default: view.html in the store."),
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Write the page without opening a browser.")] = False,
) -> None:
    """Open a stored run in the browser, as one self-contained page."""
    from taximeter.report.files import STDOUT
    from taximeter.report.html.page import write_html
    from taximeter.report.text import printable
    from taximeter.run.outputs import check_output
    from taximeter.store.reader import Store

    store = Store.open()
    shown = store.load(run)
    target = str(store.page) if output is None else output
    check_output(target)
    write_html(shown, target, _history(store, shown))
    page = Path(target).expanduser()
    if target in (STDOUT, "/dev/stdout") or not page.is_file():
        return
    print(printable(str(page)))
    if not no_open and _has_browser():
        import webbrowser

        webbrowser.open(page.resolve().as_uri())


def _history(store: "Store", run: "Run") -> list["RunSummary"]:
    kinds = _COMPARABLE_KINDS.get(run.kind, ())
    return [past for past in store.runs(limit=_RECENT_RUNS, suite=run.suite) if past.kind in kinds]


def _has_browser() -> bool:
    """With no display, `webbrowser` would take over the terminal with a text browser, which cannot run the page."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
