"""A chat on the screen: the question, a line for each call, then the answer."""

import os
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from taximeter.records import MAIN, Call, SavedResponse, TrialId
from taximeter.report.live import LiveSink
from taximeter.report.text import encodable, labelled, printable

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_SPEAKER = "agent> "


class ChatView(LiveSink):
    """A call's price is known only after its text. So on a terminal the text streams into a passing region,
    and is printed for good below the call's line."""

    def __init__(self) -> None:
        super().__init__()
        self._streams = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.RLock()
        self._live: Live | None = None
        self._arriving = ""

    def text_arrived(self, text: str) -> None:
        with self._lock:
            self._arriving += text
            if self._streams and self._live is None:
                from rich import console, live

                self._live = live.Live(
                    console=console.Console(), get_renderable=self._tail, transient=True, refresh_per_second=20
                )
                self._live.start(refresh=True)

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        super().call_finished(trial_id, call, saved_response)
        if call.agent == MAIN and call.tool_calls and call.text.strip():
            self.show_reply(call.text)

    def show_question(self, question: str) -> None:
        self.say(labelled("you>", question))

    def show_reply(self, reply: str) -> None:
        self.say([])
        print(encodable(_SPEAKER + printable(reply.strip() or "(no reply)"), sys.stdout.encoding), flush=True)

    def show_error(self, message: str) -> None:
        self.say(labelled("error:", message))

    def say(self, lines: Sequence[str]) -> None:
        with self._lock:
            if self._live:
                self._live.stop()
            self._live, self._arriving = None, ""
            super().say(lines)

    def _tail(self) -> "Text":
        """As much of the text as fits: what has scrolled away could not be erased."""
        from rich.console import Console
        from rich.text import Text

        console = Console()
        text = Text(_SPEAKER + printable(self._arriving[-console.width * console.height :]))
        return Text("\n").join(text.wrap(console, console.width)[-max(console.height - 2, 1) :])
