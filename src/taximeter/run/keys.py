"""Puts keys in the environment: the user's from `.env`, and stand-ins for a replay."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

from taximeter.redaction import learn_environment
from taximeter.textfiles import read_text

_AWS_SIGN_INS = (
    *("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
)
# Each gets a stand-in unless it, or one of the other ways to sign in, is set: clients refuse two at once.
_KEY_VARIABLES = {
    "ANTHROPIC_API_KEY": ("ANTHROPIC_AUTH_TOKEN",),
    "OPENAI_API_KEY": (),
    "AZURE_OPENAI_API_KEY": ("AZURE_OPENAI_AD_TOKEN",),
    "GEMINI_API_KEY": ("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"),
    "GOOGLE_GENERATIVE_AI_API_KEY": (),
    "CO_API_KEY": (),
    "VOYAGE_API_KEY": (),
    "AWS_ACCESS_KEY_ID": _AWS_SIGN_INS,
    "AWS_SECRET_ACCESS_KEY": _AWS_SIGN_INS,
}
_AWS_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "credentials", "AWS_CONFIG_FILE": "config"}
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
    files = (os.environ.get(name, f"~/.aws/{file}") for name, file in _AWS_FILES.items())
    if any(Path(os.path.expanduser(file)).is_file() for file in files):  # noqa: PTH111 (Path raises with no home)
        # A stand-in would hide these credentials from the agent's other AWS calls.
        missing = [name for name in missing if not name.startswith("AWS_")]
    os.environ.update(dict.fromkeys(missing, _STAND_IN))
    try:
        yield
    finally:
        _replays -= 1
        for name in _KEY_VARIABLES:
            if not _replays and os.environ.get(name) == _STAND_IN:
                del os.environ[name]
