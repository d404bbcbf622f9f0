import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def python():
    """Starts a real process on some code, which can use the samples."""
    started = []

    def start(code):
        preamble = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}); from store.samples import *\n"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-u", "-c", preamble + code], **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
