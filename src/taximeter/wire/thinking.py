"""Reasoning that a model writes into its reply between tags, such as `<think>`."""

import re
from dataclasses import replace

from taximeter.records import Message

_OPENINGS = ("<think>", "<thinking>", "<thought>")
_LEADING = re.compile(r"\s*<(think|thinking|thought)>(.*?)(?:</\1>\s*|\Z)", re.DOTALL)
# Some chat templates put the opening tag in the prompt. After a space or a quote, the tag is only being mentioned.
_LONE_CLOSING = re.compile(r"(?<![ `'\"])</think>\s*")


def without_thinking(message: Message) -> tuple[Message, str]:
    """The message less the thinking that it opens with, and that thinking. Thinking that never ends is all of it."""
    text, thoughts = message.text, []
    if "<th" not in text and "</think>" not in text:
        return message, ""
    start = 0
    while found := _LEADING.match(text, start):
        thoughts.append(found[2])
        start = found.end()
    if not thoughts and "<think>" not in text and (found := _LONE_CLOSING.search(text)):
        thoughts.append(text[: found.start()])
        start = found.end()
    return replace(message, text=text[start:]), "\n\n".join(filter(None, map(str.strip, thoughts)))


class ThinkingFilter:
    """Keeps the thinking that opens one streamed reply out of the text that is shown as it arrives."""

    def __init__(self) -> None:
        self._held = ""
        self._closing = ""
        self._thought = False
        self._passing = False

    def feed(self, text: str) -> str:
        if self._passing:
            return text
        self._held += text
        while True:
            if self._closing:
                _, closed, after = self._held.partition(self._closing)
                if not closed:
                    self._held = self._held[-len(self._closing) :]
                    return ""
                self._held, self._closing = after, ""
            start = self._held.lstrip()
            if opening := next((tag for tag in _OPENINGS if start.startswith(tag)), None):
                self._held, self._closing, self._thought = start[len(opening) :], f"</{opening[1:]}", True
            elif any(tag.startswith(start) for tag in _OPENINGS):
                return ""
            else:
                self._passing = True
                return start if self._thought else self._held
