"""Starts llama.cpp's server for a GGUF file, on a loopback port that only this process has the key to.

It runs in a child process, so that its logs stay off the terminal and its crash is not ours.
"""

import atexit
import contextlib
import json
import os
import platform
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from taximeter.errors import UsageError
from taximeter.metering.children.programs import left_alone
from taximeter.models.embedded.template import replacement_template
from taximeter.models.embedded.weights import DEFAULT, fetch

CONTEXT_TOKENS = 8192
"""For a request and its answer together. It is all that SmolLM2 was trained for."""

CHILD = Path(__file__).with_name("child.py")
CPU_INFO = Path("/proc/cpuinfo")
LOG_LINES_SHOWN = 6


@dataclass(frozen=True, slots=True)
class LocalAddress:
    base_url: str
    """Ends in /v1."""
    api_key: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class _Running:
    process: subprocess.Popen[bytes]
    address: LocalAddress


_running: dict[Path, _Running] = {}
_starting = threading.Lock()


def check_available(gguf: Path | None) -> None:
    """Raise UsageError if `start` is bound to fail. Quick: nothing is imported, downloaded or loaded."""
    if gguf is not None:
        _check_file(gguf)
    needed = ["xllamacpp"] if gguf else ["xllamacpp", "filelock", "gguf", "huggingface_hub", "numpy"]
    if missing := [module for module in needed if find_spec(module) is None]:
        raise UsageError(
            f"the local model needs the `local` extra ({missing[0]} is not installed).\n"
            "  In a clone: uv run --extra local taximeter ...\n"
            "  With pip:   pip install 'taximeter[local]'"
        )
    if _lacks_avx2():
        raise UsageError("the local model needs a CPU with AVX2, which this one lacks. Try --model ollama:NAME")


def start(gguf: Path | None) -> LocalAddress:
    """The address of the server for this file, or for the default model, which is fetched on first use.

    Blocks until it answers. There is one server per file and process, started again only if it has died.
    """
    check_available(gguf)
    with _starting:
        path = (gguf or fetch(DEFAULT)).resolve()
        if path not in _running or _running[path].process.poll() is not None:
            _running[path] = _launch(path, gguf.stem if gguf else DEFAULT.name)
        return _running[path].address


def _check_file(gguf: Path) -> None:
    if not gguf.is_file():
        raise UsageError(f"{gguf}: {'not a file' if gguf.exists() else 'no such file'}; local:FILE takes a GGUF file")
    try:
        with gguf.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise UsageError(f"{gguf}: {error.strerror}") from error
    if magic != b"GGUF":
        raise UsageError(f"{gguf}: not a GGUF file (it starts with {magic!r})")


def _lacks_avx2() -> bool:
    """Known only on Linux. Elsewhere such a CPU shows as a server that does not start."""
    if platform.machine() != "x86_64" or not CPU_INFO.is_file():
        return False
    return "avx2" not in CPU_INFO.read_text(errors="replace").split()


def _launch(gguf: Path, name: str) -> _Running:
    api_key = secrets.token_urlsafe(24)
    settings = {
        "gguf": str(gguf),
        "name": name,
        "template": replacement_template(gguf),
        "context_tokens": CONTEXT_TOKENS,
        "api_key": api_key,
    }
    with tempfile.TemporaryFile() as log, left_alone():
        # A session of its own, so that a Ctrl-C which the parent survives does not end the server.
        process = subprocess.Popen(
            [sys.executable, "-P", CHILD],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
        atexit.register(_stop, process, os.getpid())
        try:
            url = _exchange(process, json.dumps(settings))
            if not url:
                raise UsageError(f"{gguf}: llama.cpp could not serve it (exit {process.wait()}){_last_lines(log)}")
        except BaseException:
            _stop(process, os.getpid())
            raise
    return _Running(process, LocalAddress(f"{url}/v1", api_key))


def _exchange(process: subprocess.Popen[bytes], settings: str) -> str:
    """The URL that the child listens at, or "" if it died. The key goes by pipe, where `ps` cannot show it."""
    assert process.stdin and process.stdout
    with contextlib.suppress(BrokenPipeError):
        process.stdin.write(f"{settings}\n".encode())
    with process.stdout:
        return process.stdout.readline().decode().strip()


def _last_lines(log: IO[bytes]) -> str:
    log.seek(0)
    text = re.sub(r"\x1b\[[\d;]*m", "", log.read().decode(errors="replace"))
    return "".join(f"\n  {line}" for line in [line for line in text.splitlines() if line][-LOG_LINES_SHOWN:])


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() != owner:  # a forked copy of the parent is leaving
        return
    process.kill()
    process.wait()
    if process.stdin:
        process.stdin.close()
