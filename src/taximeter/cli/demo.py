"""`taximeter demo`."""

import os
from pathlib import Path

from typer import Exit

from taximeter.cli import flags

_FOLDER = Path(__file__).parents[1] / "demo"
_RATES = "claude-haiku-4-5"
_REPLAYING = (
    "[demo] replaying a real local model (SmolLM2 1.7B) at Haiku 4.5 rates; nothing is spent. "
    "To go live, set ANTHROPIC_API_KEY or pass --model local."
)


def command(
    model: flags.Model = None,
    price_as: flags.PriceAs = None,
    verbose: flags.Verbose = False,
    json: flags.Json = None,
    html: flags.Html = None,
) -> None:
    """Run three evals on the bundled agent.

    Live on Haiku 4.5 if ANTHROPIC_API_KEY is set. With no key and no --model, a real model's recorded answers are
    replayed, while the agent, its tools and the checks really run.
    """
    from taximeter.cli.outputs import outputs
    from taximeter.concurrency import run_blocking
    from taximeter.evals.suites.load import load_suite
    from taximeter.run.evaluating import gate_for
    from taximeter.run.lifecycle import open_run
    from taximeter.run.options import Options
    from taximeter.run.outputs import ReportFiles
    from taximeter.run.rounds import run_cases

    if model or os.environ.get("ANTHROPIC_API_KEY"):
        options = Options(name="demo", model=model, price_as=price_as)
        banner = f"[demo] live on {model or f'anthropic:{_RATES}'}"
    else:
        options = Options(name="demo", model="local", price_as=price_as or _RATES, replay=_FOLDER / "cassette")
        banner = _REPLAYING.replace("Haiku 4.5", price_as or "Haiku 4.5")
    files = ReportFiles.asked(json=json, html=html)
    with outputs(files, options, verbose=verbose) as sinks, open_run("eval", options, sinks) as run:
        plan = run.plan([load_suite(_FOLDER / "suite.yaml")])
        print(banner, flush=True)
        run_blocking(run_cases(run, plan, gate_for(plan.cases, options)))
    raise Exit(run.record.exit_code)
