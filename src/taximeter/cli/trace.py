"""`taximeter trace`."""

import shlex
import sys
from typing import Annotated

from typer import Argument, Exit

from taximeter.cli import flags

# Everything from the program's name on is the program's own, with or without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def command(
    program: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program to run, and its arguments.")],
    budget: flags.Budget = None,
    prices: flags.Prices = None,
    price_as: flags.PriceAs = None,
    no_stream_usage: flags.NoStreamUsage = False,
    sign_bedrock: flags.SignBedrock = False,
    store: flags.Store = None,
    json: flags.Json = None,
    html: flags.Html = None,
    otel: flags.Otel = False,
    otel_text: flags.OtelText = False,
) -> None:
    """Meter any program, in any language, through a loopback proxy.

    The program keeps its input, output and exit code; the trace goes to stderr. Exits 3 if --budget stopped it.
    """
    from taximeter.concurrency import run_blocking
    from taximeter.errors import warn
    from taximeter.metering.scope import Scope
    from taximeter.records import Stop
    from taximeter.report.live import LiveSink
    from taximeter.run.lifecycle import open_run
    from taximeter.run.options import Options
    from taximeter.run.outputs import ReportFiles, otel_sinks
    from taximeter.targets.program import run_program

    options = Options(
        name=shlex.join(program),
        budget=budget,
        prices=flags.parsed_prices(prices),
        price_as=price_as,
        stream_usage=not no_stream_usage,
        sign_bedrock=sign_bedrock,
        store=store,
    )
    sinks = [LiveSink(sys.stderr), ReportFiles.asked(json=json, html=html), *otel_sinks(otel, otel_text)]
    with open_run("trace", options, sinks) as run:
        run.use_settings([])
        with run.only_trial() as (meter, _):
            code = run_blocking(run_program(program, Scope(meter)))
            if meter.problem:
                # The program may have carried on after a refusal, but the run must not read as whole.
                meter.halt(Stop("budget" if budget else "provider", meter.problem))
            elif not meter.trace():
                cause = "the program made no model call, or ignores both the base-URL variables and HTTPS_PROXY"
                warn(f"nothing was metered: {cause}")
    raise Exit(run.record.exit_code or code)
