"""`taximeter baseline`."""

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from taximeter.cli import flags


def command(
    suites: flags.Suites,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The baseline to write.")],
    trials: Annotated[int, Option(metavar="N", help="Trials per case.")] = 10,
    update: Annotated[bool, Option("--update", help="Record only new and edited cases, and keep the rest.")] = False,
    model: flags.Model = None,
    concurrency: flags.Concurrency = None,
    budget: flags.Budget = None,
    resume: flags.Resume = False,
    prices: flags.Prices = None,
    price_as: flags.PriceAs = None,
    no_stream_usage: flags.NoStreamUsage = False,
    sign_bedrock: flags.SignBedrock = False,
    store: flags.Store = None,
    verbose: flags.Verbose = False,
) -> None:
    """Record how each case does today, for `eval --baseline`.

    Failures are measurements here. The file is written only when every trial got a verdict.
    """
    from taximeter.concurrency import run_blocking
    from taximeter.evals.gate.baseline_file import Baseline, baseline_text, read_baseline
    from taximeter.evals.gate.threshold import RecordingGate
    from taximeter.report.files import STDOUT, open_report
    from taximeter.report.terminal import TerminalSink
    from taximeter.run.lifecycle import open_run
    from taximeter.run.options import Options
    from taximeter.run.outputs import check_output
    from taximeter.run.rounds import run_cases
    from taximeter.run.suite_files import load_suites, run_name

    check_output(output, *suites)
    options = Options(
        name=run_name(suites) + (" --update" if update else ""),
        model=model,
        concurrency=concurrency,
        budget=budget,
        resume=resume,
        prices=flags.parsed_prices(prices),
        price_as=price_as,
        stream_usage=not no_stream_usage,
        sign_bedrock=sign_bedrock,
        store=store,
    )
    to_stdout = str(output) in (STDOUT, "/dev/stdout")
    target = output if to_stdout else output.expanduser().absolute()  # an agent may change the working folder
    old = read_baseline(target) if update and not to_stdout and target.exists() else Baseline(run_name(suites), {})
    with (
        redirect_stdout(sys.stderr) if to_stdout else nullcontext(),
        open_run("baseline", options, [TerminalSink(verbose=verbose, stored=options.keeps_text)]) as opened,
    ):
        plan = opened.plan(load_suites(suites))
        names, fresh = [case.name for case in plan.cases], {}
        if outdated := [case for case in plan.cases if not old.holds(case)]:
            plan = replace(plan, cases=outdated, fingerprints={c.name: plan.fingerprints[c.name] for c in outdated})
            run = run_blocking(run_cases(opened, plan, RecordingGate(outdated, trials)))
            if run.exit_code:
                print(f"[baseline] {output} was not written; --resume runs only the trials that are missing")
                raise Exit(run.exit_code)
            fresh = dict(Baseline.from_run(run, plan.fingerprints).cases)
    new = old.updated(run_name(suites), names, fresh)
    if new != old:
        with open_report(target) as file:
            file.write(baseline_text(new))
    if update and not to_stdout:
        kept, dropped = len(new.cases) - len(fresh), len(old.cases.keys() - new.cases.keys())
        print(f"[baseline] {len(fresh)} recorded, {kept} kept, {dropped} dropped as no longer in the suite")
    if new != old and not to_stdout:
        print(f"[baseline] wrote {output}; commit it, and gate with --baseline {output}")
