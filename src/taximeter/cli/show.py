"""`taximeter show`."""

from typing import TYPE_CHECKING, Annotated

import typer

from taximeter.cli import flags

if TYPE_CHECKING:
    from taximeter.records import Run
    from taximeter.store.reader import Store


def command(
    run: flags.Run = None,
    case: Annotated[
        str | None, typer.Argument(metavar="[CASE]", help="A case's name, or a part of it, to show in full.")
    ] = None,
    verbose: flags.Verbose = False,
    json: flags.Json = None,
    junit: flags.Junit = None,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
) -> None:
    """Print a stored run, or one case of it.

    A single argument that names no run is a case of the last run. Files always hold the whole run.
    """
    from taximeter.report.terminal import print_run
    from taximeter.run.outputs import ReportFiles
    from taximeter.store.reader import Store

    files = ReportFiles.asked(json=json, junit=junit, markdown=markdown, html=html)
    loaded, case = _find(Store.open(), run, case)
    if not files.takes_stdout:
        print_run(loaded, verbose=verbose, case=case)
    files.write(loaded)


def _find(store: "Store", ref: str | None, case: str | None) -> "tuple[Run, str | None]":
    from taximeter.errors import UsageError, did_you_mean
    from taximeter.report.text import one_line

    if ref is None or case is not None:
        return store.load(ref), case
    # A case called "add" or "1" is not hidden by a run whose id happens to begin so.
    if store.names_a_run(ref) and ref not in store.fingerprints(store.resolve(None)):
        return store.load(ref), None
    last = store.load()
    names = [result.name for result in last.cases]
    if not any(ref.casefold() in name.casefold() or ref == one_line(name, None) for name in names):
        hint = did_you_mean(ref, [*names, *store.ids()]) or "; `taximeter runs` lists the runs"
        raise UsageError(f"{ref!r} is neither a stored run nor a case of the last run{hint}")
    return last, ref
