"""`taximeter import`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from taximeter.cli import flags


def command(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="OTLP (JSON, JSON Lines, protobuf), Jaeger JSON or Langfuse exports."),
    ],
    prices: flags.Prices = None,
    price_as: flags.PriceAs = None,
    store: flags.Store = None,
    verbose: flags.Verbose = False,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
) -> None:
    """Turn exported traces into a stored run.

    Each trace is a case, for `show`, `view`, `cost`, `savings` and `grade`. Nothing is judged.
    """
    from taximeter.report.terminal import print_run
    from taximeter.run.importing import import_traces
    from taximeter.run.options import Options
    from taximeter.run.outputs import ReportFiles
    from taximeter.wording import listed

    name = listed([str(path) for path in files], 3)
    options = Options(name=name, prices=flags.parsed_prices(prices), price_as=price_as, store=store)
    reports = ReportFiles.asked(*files, json=json, markdown=markdown, html=html)
    run = import_traces(files, options)
    print_run(run, verbose=verbose, stream=sys.stderr if reports.takes_stdout else None, stored=options.keeps_text)
    reports.write(run)
    raise Exit(run.exit_code)
