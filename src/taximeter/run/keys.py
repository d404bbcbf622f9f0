"""Puts keys in the environment: the user's from `.env`, and stand-ins for a replay."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

from taximeter.redaction import learn_environment
from taximeter.textfiles import read_text

# Each gets a stand-in unless it, or one of the other ways to sign in, is set: clients refuse two at once.
_KEY_VARIABLES = {
    "ANTHROPIC_API_KEY": ("ANTHROPIC_AUTH_TOKEN",),
    "OPENAI_API_KEY": (),
    "AZURE_OPENAI_API_KEY": ("AZURE_OPENAI_AD_TOKEN",),
    "GEMINI_API_KEY": ("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"),
    "GOOGLE_GENERATIVE_AI_API_KEY": (),
    "CO_API_KEY": (),
    "VOYAGE_API_KEY": (),
    # Only Bedrock reads this one. Stand-in access keys would hide an instance's role from the agent's other AWS calls.
    "AWS_BEARER_TOKEN_BEDROCK": ("AWS_ACCESS_KEY_ID",),
}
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
    missing = [name for name, others in _KEY_VARIABLES.items() if not any(map(os.environ.get, (name, *others)))]
    os.environ.update(dict.fromkeys(missing, _STAND_IN))
    try:
        yield
    finally:
        _replays -= 1
        for name in _KEY_VARIABLES:
            if not _replays and os.environ.get(name) == _STAND_IN:
                del os.environ[name]
