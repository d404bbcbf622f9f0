"""Puts keys in the environment: the user's from `.env`, and stand-ins for a replay."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

from taximeter.redaction import learn_environment
from taximeter.textfiles import read_text

_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")
_STAND_IN = "taximeter-replay-needs-no-key"

_replays = 0


def load_env_file(folder: Path) -> None:
    """A variable that is already set wins, and a blank one in the file is left unset."""
    path = folder / ".env"
    if path.is_file():
        from dotenv import dotenv_values

        for name, value in dotenv_values(stream=StringIO(read_text(path))).items():
            if value and not os.environ.get(name):
                os.environ[name] = value
    learn_environment()


@contextmanager
def stand_in_keys() -> Iterator[None]:
    """The SDKs refuse to start without a key, although a replay sends nothing. Replays may overlap."""
    global _replays
    _replays += 1
    os.environ.update({name: _STAND_IN for name in _KEY_VARIABLES if not os.environ.get(name)})
    try:
        yield
    finally:
        _replays -= 1
        for name in _KEY_VARIABLES:
            if not _replays and os.environ.get(name) == _STAND_IN:
                del os.environ[name]
