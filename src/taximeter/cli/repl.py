"""The chat's loop: read a line, and answer it or obey it."""

import contextlib
import sys
from collections.abc import Iterator

from taximeter.api.chatting import Chat
from taximeter.errors import TaximeterError, did_you_mean
from taximeter.redaction import redact
from taximeter.report.chat import ChatView

_COMMANDS = {"/cost": "the bill so far", "/help": "this list", "/exit": "leave (or Ctrl-D)"}


def converse(chat: Chat, view: ChatView) -> None:
    if sys.stdin.isatty():
        view.say([f"Commands: {', '.join(_COMMANDS)}"])
    for line in _lines(view):
        word = line.split()[0]
        if word in ("/exit", "/quit"):
            return
        if word == "/cost":
            view.show_bill(chat.calls())
        elif word == "/help":
            view.say([f"{name:<12}{meaning}" for name, meaning in _COMMANDS.items()])
        elif word.startswith("/") and word[1:].isalpha():
            view.show_error(f"there is no command {word}{did_you_mean(word, _COMMANDS) or '; /help lists them'}")
        else:
            _answer(chat, view, line)
        if chat.stopped:
            return


def _answer(chat: Chat, view: ChatView, prompt: str) -> None:
    try:
        view.show_reply(redact(chat.send(prompt)))
    except Exception as error:  # whatever went wrong, the conversation is worth keeping
        if not chat.stopped:
            view.show_error(
                redact(str(error) if isinstance(error, TaximeterError) else f"{type(error).__name__}: {error}")
            )


def _lines(view: ChatView) -> Iterator[str]:
    if not sys.stdin.isatty():
        for raw in sys.stdin.buffer:
            if line := raw.decode("utf-8-sig", errors="replace").strip():
                view.show_question(redact(line))
                yield line
        return
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - importing it gives `input` line editing and a history
    try:
        while True:
            if line := input("you> ").strip():
                yield line
    except (EOFError, KeyboardInterrupt) as leaving:
        print()
        if isinstance(leaving, KeyboardInterrupt):
            raise
