import sys
from textwrap import dedent

import pytest

from taximeter.evals.suites.load import load_suite


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """Errors then name files briefly, and what suites put on sys.path and in sys.modules is taken off again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return name

    return write


@pytest.fixture
def load(write):
    return lambda content, name="suite.yaml": load_suite(write(name, content))
