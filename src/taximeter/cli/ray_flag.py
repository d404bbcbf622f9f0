"""`--ray [ADDRESS]`. Typer has no option whose value may be left out."""

import re
from typing import Annotated, Any

from typer import Option

from taximeter.cli.parsing import Command

Ray = Annotated[
    str | None,
    Option(metavar="[ADDRESS]", help="Run trials on a Ray cluster: HOST:PORT, auto, or by default a local one."),
]

_ADDRESS = re.compile(r"auto|local|\w+://.+|[^/\\]+:\d+")


class CommandWithRay(Command):
    """The word after `--ray` is its value only if it looks like an address."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        pairs = zip(args, [*args[1:], ""], strict=False)
        words = ["--ray=" if word == "--ray" and not _ADDRESS.fullmatch(after) else word for word, after in pairs]
        return super().parse_args(ctx, words)
