"""`taximeter chat`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from taximeter.cli import flags


def command(
    agent: Annotated[
        str, Argument(metavar="[AGENT]", help="file.py:name, package.module:name, or a suite file.")
    ] = "taximeter.demo:agent",
    suite: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where /save adds cases, unless AGENT is a suite. Default: suite.yaml."),
    ] = None,
    model: flags.Model = None,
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
    """Talk to an agent, and see each call and its price."""
    from taximeter.chat.output import ChatView
    from taximeter.chat.repl import converse
    from taximeter.chat.session import Chat, is_suite_file, suite_for
    from taximeter.errors import warn
    from taximeter.run.lifecycle import open_run
    from taximeter.run.options import Options
    from taximeter.run.outputs import ReportFiles, otel_sinks

    options = Options(
        name=agent,
        model=model,
        budget=budget,
        prices=flags.parsed_prices(prices),
        price_as=price_as,
        stream_usage=not no_stream_usage,
        sign_bedrock=sign_bedrock,
        store=store,
    )
    save_to = Path(agent) if is_suite_file(agent) else (suite or Path("suite.yaml")).expanduser()
    if suite and is_suite_file(agent) and suite != save_to:
        warn(f"/save adds to {agent}, the suite that names the agent, so --suite is not used")
    view = ChatView()
    sinks = [view, ReportFiles.asked(json=json, html=html), *otel_sinks(otel, otel_text)]
    with open_run("chat", options, sinks) as run:
        chat = Chat(run, suite_for(agent), save_to)
        with chat.opened(view.text_arrived):
            converse(chat, view)
    raise Exit(run.record.exit_code)
