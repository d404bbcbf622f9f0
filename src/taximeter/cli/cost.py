"""`taximeter cost`."""

from datetime import date, datetime, time, timedelta
from enum import StrEnum
from typing import Annotated, cast

import typer

from taximeter.cli import flags


class By(StrEnum):
    agent = "agent"
    model = "model"
    case = "case"
    day = "day"
    tag = "tag"
    content = "content"
    tool = "tool"


def command(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help=f"{flags.RUN_HELP} Default: all runs.")] = None,
    by: Annotated[By, typer.Option("--by", help="What each line is.")] = By.model,
    days: Annotated[
        int | None, typer.Option("--days", min=1, max=10_000, metavar="N", help="Only the last N days; 1 is today.")
    ] = None,
    json: flags.Json = None,
) -> None:
    """Add up what the stored runs cost, by agent, model, case, day, tag, content or tool."""
    from taximeter.report.files import STDOUT
    from taximeter.report.tables import CostTable, print_lines
    from taximeter.run.outputs import check_output
    from taximeter.store.costs import Grouping, StoredCalls
    from taximeter.store.reader import Store

    if json is not None:
        check_output(json)
    store = Store.open()
    since = datetime.combine(date.today() - timedelta(days - 1), time()).timestamp() if days else 0
    calls = StoredCalls(store, None if run is None else store.resolve(run), since)
    if by in (By.content, By.tool):
        from taximeter.costs.analysis import itemised

        rows, checking = itemised(((store.load(run_id), ids) for run_id, ids in calls.runs()), by_tool=by is By.tool)
        costs, tokens = {name: row.cost for name, row in rows.items()}, {name: row.tokens for name, row in rows.items()}
        table = CostTable(by.value, costs, calls.total(), calls.unspent_label(), tokens, checking)
    else:
        table = CostTable(by.value, calls.cost_by(cast(Grouping, by.value)), calls.total(), calls.unspent_label())
    if json is not None:
        table.write_json(json)
    if json != STDOUT:
        print_lines(table.lines())
