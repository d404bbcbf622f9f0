"""The chat's loop: read a line, and answer it or obey it."""

import contextlib
import sys
from collections.abc import Iterator

from taximeter.chat.output import ChatView
from taximeter.chat.session import Chat
from taximeter.errors import TaximeterError, UsageError, did_you_mean
from taximeter.redaction import redact

_COMMANDS = {
    "/save NAME": "add this conversation to the suite, as a case",
    "/new": "start a fresh conversation",
    "/cost": "the bill so far",
    "/help": "this list",
    "/exit": "leave (or Ctrl-D)",
}


def converse(chat: Chat, view: ChatView) -> None:
    if sys.stdin.isatty():
        view.say([f"Commands: {', '.join(_COMMANDS)}"])
    for line in _lines(view):
        if line.split()[0] in ("/exit", "/quit") or line in ("exit", "quit"):
            return
        try:
            _obey(chat, view, line)
        except Exception as error:  # whatever went wrong, the conversation is worth keeping
            if not chat.stopped:
                view.show_error(
                    redact(str(error) if isinstance(error, TaximeterError) else f"{type(error).__name__}: {error}")
                )
        if chat.stopped:
            return


def _obey(chat: Chat, view: ChatView, line: str) -> None:
    word = line.split()[0]
    if word == "/save":
        _save(chat, view, line.removeprefix(word).strip())
    elif word == "/new":
        chat.start_afresh()
        view.say(["A new conversation begins."])
    elif word == "/cost":
        view.show_bill(chat.calls())
    elif word == "/help":
        view.say([f"{name:<12}{meaning}" for name, meaning in _COMMANDS.items()])
    elif word.startswith("/") and word[1:].isalpha():
        hint = did_you_mean(word, [usage.split()[0] for usage in _COMMANDS])
        raise UsageError(f"there is no command {word}{hint or '; /help lists them'}")
    else:
        view.show_reply(redact(chat.send(line)))


def _save(chat: Chat, view: ChatView, name: str) -> None:
    if name[:1] in ("'", '"') and name.endswith(name[0]) and name.count(name[0]) == 2:
        name = name[1:-1].strip()
    if not name:
        raise UsageError("give the case a name, as in: /save refunds a late order")
    saving = chat.save(name)
    if saving.problem:
        view.show_error(redact(saving.problem))
    view.say(saving.lines())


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
