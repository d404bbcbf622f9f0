"""Loads keys from `.env`."""

import os
from io import StringIO
from pathlib import Path

from taximeter.redaction import learn_environment
from taximeter.textfiles import read_text


def load_env_file(folder: Path) -> None:
    """A variable that is already set wins, and a blank one in the file is left unset."""
    path = folder / ".env"
    if path.is_file():
        from dotenv import dotenv_values

        for name, value in dotenv_values(stream=StringIO(read_text(path))).items():
            if value and not os.environ.get(name):
                os.environ[name] = value
    learn_environment()
