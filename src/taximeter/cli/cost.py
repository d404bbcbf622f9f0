"""`taximeter cost`."""

from datetime import date, datetime, time, timedelta
from enum import StrEnum
from typing import Annotated

import typer

from taximeter.cli import flags


class By(StrEnum):
    agent = "agent"
    model = "model"
    case = "case"
    day = "day"


def command(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id, the start of one, or `last`. Default: all runs.")
    ] = None,
    by: Annotated[By, typer.Option("--by", help="What each line is.")] = By.model,
    days: Annotated[
        int | None, typer.Option("--days", min=1, max=10_000, metavar="N", help="Only the last N days; 1 is today.")
    ] = None,
    json: flags.Json = None,
) -> None:
    """Add up what the stored runs cost, by agent, model, case or day."""
    from taximeter.report.files import STDOUT
    from taximeter.report.tables import cost_table, print_lines, write_cost_json
    from taximeter.store.costs import cost_by
    from taximeter.store.reader import Store

    store = Store.open()
    since = datetime.combine(date.today() - timedelta(days - 1), time()).timestamp() if days else 0
    costs = cost_by(store, by.value, None if run is None else store.resolve(run), since)
    if json is not None:
        write_cost_json(by.value, costs, json)
    if json != STDOUT:
        print_lines(cost_table(by.value, costs))
