"""`taximeter grade`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from taximeter.cli import flags


def command(
    suite: flags.Suite,
    source: Annotated[
        str,
        Argument(metavar="FILE|RUN", help="Transcripts in JSONL; or a run's id, the start of one, or `last`."),
    ],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Set the verdicts against your own labels, in CSV.")
    ] = None,
    keyword: flags.Keyword = None,
    tags: flags.Tags = None,
    concurrency: Annotated[
        int | None, Option("-j", "--concurrency", metavar="N", help="Trials at once. Default: 8.")
    ] = None,
    min_pass_rate: flags.MinPassRate = None,
    budget: Annotated[str | None, Option(metavar="DOLLARS", help="Stop spending on judges at this total.")] = None,
    record: Annotated[Path | None, Option(metavar="DIR", help="Record the judges, buying only what changed.")] = None,
    rerecord: Annotated[bool, Option("--rerecord", help="With --record: ask every judge again.")] = False,
    replay: Annotated[
        Path | None, Option(metavar="DIR", help="Answer judges from cassettes, and send nothing.")
    ] = None,
    replay_ignore: flags.ReplayIgnore = None,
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
    from taximeter.grade.agreement_report import AgreementSink
    from taximeter.grade.session import grade
    from taximeter.run.options import Options
    from taximeter.run.outputs import ReportFiles
    from taximeter.run.suite_files import run_name

    options = Options(
        name=run_name([suite], keyword, tags or ()),
        concurrency=concurrency,
        min_pass_rate=flags.parsed_rate(min_pass_rate),
        budget=budget,
        record=record,
        rerecord=rerecord,
        replay=replay,
        replay_ignore=replay_ignore or (),
        prices=flags.parsed_prices(prices),
        price_as=price_as,
        store=store,
    )
    agreement = AgreementSink(labels, verbose=verbose) if labels else None
    files = ReportFiles.asked(suite, source, labels, json=json, junit=junit, markdown=markdown, html=html)
    files = replace(files, json_extras=agreement.json_members if agreement else None)
    with outputs(files, options, verbose=verbose) as (terminal, *others):
        sinks = [terminal, *([agreement] if agreement else []), *others]
        run = grade(suite, source, options, sinks, keyword, tags or (), agreement)
    raise Exit(run.exit_code)
