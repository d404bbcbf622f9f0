"""`taximeter diff`."""

from typing import Annotated

import typer

from taximeter.cli import flags


def command(
    before: Annotated[
        str | None, typer.Argument(help="A run's id or a baseline file. Default: the run before the latest.")
    ] = None,
    now: Annotated[
        str | None, typer.Argument(help="A run's id or a baseline file. Default: the suite's latest run.")
    ] = None,
    every_case: Annotated[bool, typer.Option("--all", help="List every case that costs more, not only five.")] = False,
    replay_ignore: Annotated[
        list[str] | None, typer.Option("--replay-ignore", metavar="REGEX", help="Text that is known to vary.")
    ] = None,
    json: flags.Json = None,
) -> None:
    """Show what changed between two runs or baselines, and why the cost rose."""
    from taximeter.compare.diff import choose_sides, diff_sides
    from taximeter.report.comparison import diff_lines, write_diff_json
    from taximeter.report.files import STDOUT
    from taximeter.report.screen import Screen
    from taximeter.run.options import compiled

    ignore = compiled(replay_ignore or ())
    diff = diff_sides(*choose_sides(before, now), ignore)
    if json is not None:
        write_diff_json(diff, json)
    if json != STDOUT:
        Screen().write(diff_lines(diff, every_case=every_case))
