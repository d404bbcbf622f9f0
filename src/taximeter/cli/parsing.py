"""Where the command line is read or shown differently from Typer's way."""

from collections import Counter, defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

from taximeter.errors import warn

TASKS = {
    "Start": ("demo", "init", "chat"),
    "Test an agent": ("eval", "baseline", "compare", "grade", "audit"),
    "Bring in traces": ("trace", "import"),
    "Read runs": ("runs", "show", "view", "diff", "save"),
    "See where the money went": ("cost", "savings"),
    "Manage the store": ("export", "prune"),
}


class CommandsByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            summaries = {name: self.commands[name].get_short_help_str(120) for name in names if name in self.commands}
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in summaries.items()])


class Command(TyperCommand):
    """Shows each argument by its metavar alone. Typer would add brackets and a Python type, which vary by version."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(each.metavar) for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if not (row := parameter.get_help_record(ctx)):
                continue
            if parameter.param_type_name == "argument":
                sections["Arguments"].append((str(parameter.metavar), row[1]))
            else:
                sections["Options"].append(row)
        for title, rows in sorted(sections.items()):
            with formatter.section(title):
                formatter.write_dl(rows)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Warn when an option that takes one value is given twice, since all but the last would be dropped."""
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                hint = "; `taximeter compare` runs several" if option.name == "model" else ""
                warn(f"{option.opts[-1]} is given {count} times, and only the last is used{hint}")
        return super().parse_args(ctx, args)
