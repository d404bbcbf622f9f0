"""The errors and warnings that are meant for the user, shown without a traceback."""

import sys
from collections.abc import Iterable
from functools import cache


class TaximeterError(Exception):
    """Base of every error that taximeter raises on purpose."""


class UsageError(TaximeterError, ValueError):
    """Wrong usage, input file or credentials. The command exits 2."""


class NoVerdictError(TaximeterError):
    """Raised by a check that cannot tell, such as a judge with no answer. The trial is an ERROR, even under `not`."""


class AgentError(TaximeterError):
    """The agent under test could not finish its turn. The trial is a FAIL."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix for an error about an unknown name, or "" when nothing is close."""
    from difflib import get_close_matches

    close = get_close_matches(word.lower(), list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def warn(message: str) -> None:
    sys.stderr.write(f"warning: {message}\n")


# One command may read the same input several times.
warn_once = cache(warn)
