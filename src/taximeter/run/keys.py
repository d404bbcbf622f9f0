"""Puts keys in the environment: the user's from `.env`, and stand-ins for a replay."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

from taximeter.errors import UsageError, warn_once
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
        for name, value in _variables_in(path).items():
            if value and not os.environ.get(name):
                try:
                    os.environ[name] = value
                except UnicodeEncodeError:
                    raise UsageError(f"{path}: this locale cannot hold the text of {name}; set PYTHONUTF8=1") from None
    learn_environment()


def _variables_in(path: Path) -> dict[str, str | None]:
    """Bad lines are taken out first, since dotenv's own warning names no file. Ours quotes none: it may hold a key."""
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    readable = []
    for statement in parse_stream(StringIO(read_text(path))):
        text, line = statement.original
        if statement.error:
            line += text.removesuffix(text.lstrip()).count("\n")
            warn_once(f"{path.absolute()}:{line}: this line is ignored; write NAME=VALUE, and close any quote")
        else:
            readable.append(text)
    return dotenv_values(stream=StringIO("".join(readable)))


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
