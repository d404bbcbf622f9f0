"""`taximeter compare`."""

import os
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from taximeter.cli import flags
from taximeter.errors import UsageError


def command(
    sources: Annotated[
        list[str], Argument(metavar="SUITE... | RUN RUN...", help="Suites to run, or stored runs, the reference first.")
    ],
    models: Annotated[
        list[str] | None, Option("--model", metavar="MODEL", help="A model to run the suite on. Repeatable.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=X,Y", help="Values for a factory's parameter or a command's {NAME}. Repeatable."),
    ] = None,
    margin: Annotated[
        str | None, Option(metavar="POINTS", help="How much lower a variant's pass rate may be, such as 5%.")
    ] = None,
    keyword: flags.Keyword = None,
    tags: flags.Tags = None,
    trials: Annotated[int | None, Option(metavar="N", help="Trials per case and variant.")] = None,
    concurrency: flags.Concurrency = None,
    budget: flags.Budget = None,
    record: flags.Record = None,
    rerecord: flags.Rerecord = False,
    replay: flags.Replay = None,
    replay_ignore: flags.ReplayIgnore = None,
    resume: flags.Resume = False,
    prices: flags.Prices = None,
    price_as: flags.PriceAs = None,
    no_stream_usage: flags.NoStreamUsage = False,
    sign_bedrock: flags.SignBedrock = False,
    store: flags.Store = None,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
    html: Annotated[str | None, Option(metavar="FILE", help="Write a page that plots cost against quality.")] = None,
) -> None:
    """Compare models, settings or stored runs on quality and cost.

    The first is the reference. Exits 1 if a variant is worse than --margin allows, and 3 if that is undecided or a
    trial has no verdict.
    """
    from taximeter.compare import output
    from taximeter.compare.figures import compare
    from taximeter.compare.variants import run_variants, stored_variants, variants_of
    from taximeter.report.screen import Screen
    from taximeter.run.options import Options
    from taximeter.run.outputs import ReportFiles
    from taximeter.run.suite_files import load_suites, run_name

    reports, share = ReportFiles.asked(*sources, json=json, markdown=markdown, html=html), flags.parsed_margin(margin)
    is_live = not all(source.isalnum() and not os.path.isfile(source) for source in sources)  # noqa: PTH113
    cassette_flags = record, rerecord, replay, replay_ignore
    with redirect_stdout(sys.stderr) if reports.takes_stdout else nullcontext():
        screen = Screen()
        if is_live:
            suites = [Path(source) for source in sources]
            options = Options(
                name=run_name(suites, keyword, tags or ()),
                trials=trials,
                concurrency=concurrency,
                budget=budget,
                record=record,
                rerecord=rerecord,
                replay=replay,
                replay_ignore=replay_ignore or (),
                resume=resume,
                prices=flags.parsed_prices(prices),
                price_as=price_as,
                stream_usage=not no_stream_usage,
                sign_bedrock=sign_bedrock,
                store=store,
            )
            variants, progress = variants_of(models or (), settings or ()), output.CompareProgress(screen)
            runs = run_variants(variants, lambda: load_suites(suites, keyword, tags or ()), options, [progress])
            comparison = compare(runs, margin=share)
        elif any((models, settings, keyword, tags, trials, budget, resume, prices, price_as, *cassette_flags)):
            raise UsageError("stored runs are compared as they are: only --margin and the reports go with them")
        else:
            comparison = compare(*stored_variants(sources), margin=share)
        screen.write(output.comparison_lines(comparison))
    writers = {"json": output.write_json, "markdown": output.write_markdown, "html": output.write_html}
    for form, path in reports.paths.items():
        writers[form](comparison, path)
    stopped = [
        variant.run.exit_code for variant in comparison.variants if is_live and variant.run.exit_code in (2, 130)
    ]
    raise Exit(max(stopped, default={"pass": 0, "fail": 1, "error": 3}[comparison.verdict]))
