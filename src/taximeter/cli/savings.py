"""`taximeter savings`."""

from taximeter.cli import flags


def command(
    run: flags.Run = None,
    json: flags.Json = None,
) -> None:
    """List what a run's agent could change to cost less."""
    from taximeter.costs.analysis import CostAnalysis
    from taximeter.costs.savings import Savings
    from taximeter.report.files import STDOUT
    from taximeter.report.savings import savings_lines, write_savings_json
    from taximeter.report.screen import Screen
    from taximeter.run.outputs import check_output
    from taximeter.store.reader import Store

    if json is not None:
        check_output(json)
    stored = Store.open().load(run)
    savings = Savings(CostAnalysis.of(stored))
    if json is not None:
        write_savings_json(stored, savings, json)
    if json != STDOUT:
        Screen().write(savings_lines(stored, savings))
