"""`taximeter audit`."""

import sys
from contextlib import nullcontext, redirect_stdout
from typing import Annotated

from typer import Exit, Option

from taximeter.cli import flags


def command(
    suite: flags.Suite,
    yes: Annotated[bool, Option("--yes", help="Go ahead without asking.")] = False,
    budget: flags.Budget = None,
    model: flags.Model = None,
    keyword: flags.Keyword = None,
    tags: flags.Tags = None,
    concurrency: flags.Concurrency = None,
    prices: flags.Prices = None,
    price_as: flags.PriceAs = None,
    no_stream_usage: flags.NoStreamUsage = False,
    sign_bedrock: flags.SignBedrock = False,
    store: flags.Store = None,
    json: flags.Json = None,
) -> None:
    """Sabotage the agent, and list what the suite does not notice.

    Tools really run, so it shows its plan and asks first. Exits 0 if every sabotage was noticed, 1 if one was not,
    2 if the plan was not agreed to, and 3 if one is undecided.
    """
    from taximeter.audit.consent import Questions
    from taximeter.audit.json_report import write_audit_json
    from taximeter.audit.output import AuditProgress, print_findings, stop_line
    from taximeter.audit.session import audit
    from taximeter.report.files import STDOUT
    from taximeter.report.screen import Screen
    from taximeter.run.lifecycle import open_run
    from taximeter.run.options import Options
    from taximeter.run.outputs import check_output
    from taximeter.run.suite_files import load_suites, run_name

    if json is not None:
        check_output(json, suite)
    options = Options(
        name=run_name([suite]),
        model=model,
        concurrency=concurrency,
        budget=budget,
        prices=flags.parsed_prices(prices),
        price_as=price_as,
        stream_usage=not no_stream_usage,
        sign_bedrock=sign_bedrock,
        store=store,
    )
    with redirect_stdout(sys.stderr) if json == STDOUT else nullcontext():
        screen = Screen()
        with open_run("audit", options, [AuditProgress(screen)]) as opened:
            (loaded,) = load_suites([suite], keyword, tags or ())
            questions = Questions(screen, loaded.side_effects, options.budget_dollars, given=yes)
            result = audit(opened, loaded, questions)
        run = result.run
        questions.warn(result.plan)
        if run.stop and not opened.started:
            screen.write([stop_line(run)])
        else:
            print_findings(screen, run, result.plan, result.findings, python=suite.suffix == ".py")
    if json is not None:
        write_audit_json(run, result.plan, result.findings, json)
    raise Exit(run.exit_code)
