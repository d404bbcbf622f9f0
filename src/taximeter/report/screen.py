"""Puts lines on a stream: styled on a terminal, plain anywhere else."""

import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from taximeter.report.files import give_up_on
from taximeter.report.text import GUTTER, encodable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.live import Live

# Model text never starts a line, so it cannot earn a style or escape wrapping.
_TRACE_LINE = re.compile(r" *\[(?:[^\]]*:)?trace\] ")
_UNWRAPPED = re.compile(rf"{_TRACE_LINE.pattern}|\[eval\] (?:PASS|FAIL|ERROR|MEASURED) | *`taximeter ")
_MARGIN = re.compile(rf" *(?:{re.escape(GUTTER)})?")
_STYLES = (
    (re.compile(rf"({_TRACE_LINE.pattern})"), "dim"),
    (re.compile(r"\[eval\] (PASS) "), "green"),
    (re.compile(r"\[eval\] (FAIL) "), "bold red"),
    (re.compile(r"\[eval\] (ERROR|MEASURED|stopped:) "), "bold yellow"),
    (re.compile(r"\[eval\] (\d+/\d+ passed)"), "bold"),
    (re.compile(r"\[audit\] (UNNOTICED) "), "bold red"),
    (re.compile(r" +(- .*)"), "red"),
)


class Screen:
    """One command's output stream. A stream that cannot be written never stops the command."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        self._is_terminal = self._stream.isatty()
        self._encoding: str | None = getattr(self._stream, "encoding", None)
        self._console: Console | None = None
        self._live: Live | None = None
        self._after_gap = True
        if self._is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
            from rich import console

            self._console = console.Console(file=self._stream, markup=False, emoji=False, highlight=False)

    @property
    def is_live(self) -> bool:
        return self._console is not None

    def write(self, lines: Iterable[str]) -> None:
        """All at once, so that the lines stay together. Blank lines never double up."""
        shown = []
        for line in lines:
            if line or not self._after_gap:
                shown.append(encodable(line, self._encoding))
            self._after_gap = not line
        if self._is_terminal:
            width = terminal_width(self._stream)
            shown = [part for line in shown for part in _wrapped(line, width)]
        if shown and self._console:
            try:
                _print_styled(self._console, shown)
            except OSError as error:
                give_up_on(self._stream, error)
        elif shown:
            self._print_plain(shown)

    def write_whole(self, line: str) -> None:
        """Never wrapped, for a line that is to be pasted."""
        self._print_plain([encodable(line, self._encoding)])
        self._after_gap = False

    def show_status(self, status: Callable[[], str]) -> None:
        """Keep a line up to date below the output, on a terminal only."""
        if self._console is None or self._live is not None:
            return
        from rich import live, text

        self._live = live.Live(
            console=self._console,
            get_renderable=lambda: text.Text(status(), style="dim", no_wrap=True, overflow="crop"),
            transient=True,
            redirect_stdout=self._stream is sys.stdout,
            redirect_stderr=sys.stderr.isatty(),
        )
        self._live.start(refresh=True)
        # A run that is killed could not bring a hidden cursor back.
        self._console.show_cursor(True)

    def hide_status(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _print_plain(self, lines: list[str]) -> None:
        try:
            self._stream.write("\n".join(lines) + "\n")
            self._stream.flush()
        except OSError as error:
            give_up_on(self._stream, error)


def terminal_width(stream: TextIO) -> int:
    with suppress(OSError, ValueError):
        return max(os.get_terminal_size(stream.fileno()).columns or 80, 40)
    return 80


def _wrapped(line: str, width: int) -> list[str]:
    if len(line) <= width or _UNWRAPPED.match(line):
        return [line]
    margin = match[0] if (match := _MARGIN.match(line)) else ""
    hanging = margin if margin.endswith(GUTTER) else f"{margin}  {GUTTER if margin else ''}"
    return textwrap.wrap(line, width, subsequent_indent=hanging, break_on_hyphens=False)


def _print_styled(console: "Console", lines: list[str]) -> None:
    from rich.text import Text

    styled = []
    for line in lines:
        styled.append(Text(line))
        for pattern, style in _STYLES:
            if match := pattern.match(line):
                styled[-1].stylize(style, *match.span(1))
    console.print(Text("\n").join(styled), soft_wrap=True)
