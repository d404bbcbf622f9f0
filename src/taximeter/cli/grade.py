"""`taximeter grade`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from taximeter.cli import flags


def command(
    suite: Annotated[Path, Argument(metavar="SUITE", help="A suite file: YAML, JSON or Python.")],
    source: Annotated[
        str,
        Argument(metavar="FILE_OR_RUN", help="Transcripts in JSONL; or a run's id, the start of one, or `last`."),
    ],
    keyword: flags.Keyword = None,
    tags: flags.Tags = None,
    concurrency: Annotated[
        int | None, Option("-j", "--concurrency", metavar="N", help="Trials at once. Default: 8.")
    ] = None,
    min_pass_rate: flags.MinPassRate = None,
    budget: Annotated[str | None, Option(metavar="DOLLARS", help="Stop spending on judges at this total.")] = None,
    prices: flags.Prices = None,
    price_as: flags.PriceAs = None,
    store: flags.Store = None,
    verbose: flags.Verbose = False,
    json: flags.Json = None,
    junit: flags.Junit = None,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
) -> None:
    """Apply a suite's checks to saved transcripts or a stored run.

    The agent does not run, and only judges spend. Exits as `eval` does.
    """
    from taximeter.cli.outputs import outputs
    from taximeter.grade.session import grade
    from taximeter.run.options import Options
    from taximeter.run.outputs import ReportFiles
    from taximeter.run.suite_files import run_name

    options = Options(
        name=run_name([suite], keyword, tags or ()),
        concurrency=concurrency,
        min_pass_rate=flags.parsed_rate(min_pass_rate),
        budget=budget,
        prices=flags.parsed_prices(prices),
        price_as=price_as,
        store=store,
    )
    files = ReportFiles.asked(suite, source, json=json, junit=junit, markdown=markdown, html=html)
    with outputs(files, options, verbose=verbose) as sinks:
        run = grade(suite, source, options, sinks, keyword, tags or ())
    raise Exit(run.exit_code)
