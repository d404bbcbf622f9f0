"""`taximeter eval`."""

import gc
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from taximeter.cli import flags
from taximeter.cli.ray_flag import CommandWithRay, Ray

COMMAND_CLASS = CommandWithRay


def command(
    suites: flags.Suites,
    model: flags.Model = None,
    keyword: flags.Keyword = None,
    tags: flags.Tags = None,
    failed: Annotated[bool, Option("--failed", help="Only the cases that did not pass last time.")] = False,
    concurrency: flags.Concurrency = None,
    trials: Annotated[
        int | None, Option(metavar="N", help="Trials per case. With --baseline: trials in the first screen.")
    ] = None,
    min_pass_rate: flags.MinPassRate = None,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Go red only on a regression from this.")] = None,
    max_cost_rise: Annotated[
        str | None, Option(metavar="PERCENT", help="Go red when a case costs this much more than in the baseline.")
    ] = None,
    budget: flags.Budget = None,
    record: flags.Record = None,
    rerecord: flags.Rerecord = False,
    replay: flags.Replay = None,
    replay_ignore: flags.ReplayIgnore = None,
    resume: flags.Resume = False,
    ray: Ray = None,
    prices: flags.Prices = None,
    price_as: flags.PriceAs = None,
    no_stream_usage: flags.NoStreamUsage = False,
    sign_bedrock: flags.SignBedrock = False,
    store: flags.Store = None,
    verbose: flags.Verbose = False,
    json: flags.Json = None,
    junit: flags.Junit = None,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
    otel: flags.Otel = False,
    otel_text: flags.OtelText = False,
) -> None:
    """Run suites against their agents.

    Exits 0 if the gate passes, 1 if it is red, 2 on wrong usage or credentials, and 3 if there is no verdict.
    """
    from taximeter.cli.outputs import outputs
    from taximeter.concurrency import run_blocking
    from taximeter.run.evaluating import gate_for
    from taximeter.run.hangs import allow_last_resort
    from taximeter.run.last_failures import only_failed
    from taximeter.run.lifecycle import open_run
    from taximeter.run.options import Options
    from taximeter.run.outputs import ReportFiles, otel_sinks
    from taximeter.run.ray.joining import on_cluster
    from taximeter.run.rounds import run_cases
    from taximeter.run.suite_files import load_suites, run_name

    allow_last_resort()
    options = Options(
        name=run_name(suites, keyword, tags or ()) + (" --failed" if failed else ""),
        model=model,
        concurrency=concurrency,
        trials=trials,
        min_pass_rate=flags.parsed_rate(min_pass_rate),
        baseline=baseline,
        max_cost_rise=flags.parsed_percent(max_cost_rise),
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
    files = ReportFiles.asked(*suites, baseline, json=json, junit=junit, markdown=markdown, html=html)
    with (
        outputs(files, options, verbose=verbose) as sinks,
        open_run("eval", options, [*sinks, *otel_sinks(otel, otel_text)]) as run,
    ):
        loaded = load_suites(suites, keyword, tags or ())
        plan = run.plan(only_failed(loaded, run_name(suites), options.store_folder) if failed else loaded)
        gate = gate_for(plan.cases, options, run.ignore, partial=bool(keyword or tags or failed))
        where = nullcontext((plan, None)) if ray is None else on_cluster(ray, run, plan, keyword, tags or ())
        gc.freeze()  # The SDK and the cases last as long as the run, so the collector need not visit them.
        with where as (plan, executor):
            run_blocking(run_cases(run, plan, gate, executor))
    raise Exit(run.record.exit_code)
