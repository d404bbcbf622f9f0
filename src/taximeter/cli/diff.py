"""`taximeter diff`."""

import os
from typing import Annotated

import typer

from taximeter.cli import flags


def command(
    before: Annotated[
        str | None,
        typer.Argument(
            metavar="[BEFORE]",
            help="A run's id, a baseline, a folder of cassettes or a git revision. Default: the run before.",
        ),
    ] = None,
    now: Annotated[
        str | None,
        typer.Argument(metavar="[NOW]", help="A run's id, a baseline or a folder of cassettes. Default: the last run."),
    ] = None,
    every_case: Annotated[bool, typer.Option("--all", help="List every case that costs more, not only five.")] = False,
    replay_ignore: flags.ReplayIgnore = None,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
) -> None:
    """Show what changed between two runs, baselines or cassette folders."""
    from taximeter.compare.cassette_diff import diff_cassettes
    from taximeter.compare.diff import choose_sides, diff_sides
    from taximeter.errors import UsageError
    from taximeter.report.comparison import diff_lines, write_diff_json
    from taximeter.report.screen import Screen
    from taximeter.run.options import compiled
    from taximeter.run.outputs import ReportFiles

    ignore, reports = compiled(replay_ignore or ()), ReportFiles.asked(before, now, json=json, markdown=markdown)
    if before is not None and any(map(os.path.isdir, filter(None, (before, now)))):
        cassettes = diff_cassettes(before, now, ignore)
        lines = cassettes.lines()
        for form, path in reports.paths.items():
            (cassettes.write_json if form == "json" else cassettes.write_markdown)(path)
    elif markdown is not None:
        raise UsageError("--markdown is for folders of cassettes; `taximeter compare RUN RUN --markdown` is for runs")
    else:
        diff = diff_sides(*choose_sides(before, now), ignore)
        lines = diff_lines(diff, every_case=every_case)
        if json is not None:
            write_diff_json(diff, json)
    if not reports.takes_stdout:
        Screen().write(lines)
