import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["pytester"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

OUTSIDE_DATA = Path(__file__).parents[2] / "shared"
AMBIENT = (
    "AWS_",
    "AZURE_",
    "CO_API_",
    "GEMINI_",
    "GOOGLE_",
    "ANTHROPIC_",
    "OPENAI_",
    "OLLAMA_",
    "OTEL_",
    "TAXIMETER_",
    "GITHUB_STEP_SUMMARY",
    "FORCE_COLOR",
    "NO_COLOR",
)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's keys or run store, and no client asks a cloud's metadata address for any."""
    for name in [name for name in os.environ if name.startswith(AMBIENT)]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.setenv("TAXIMETER_DIR", str(tmp_path / ".taximeter"))


@pytest.fixture(scope="session")
def shared():
    """Third-party recordings, which are kept beside the checkout and not in it."""
    if not (OUTSIDE_DATA / "wire").is_dir():
        pytest.skip("the third-party recordings are not beside this checkout")
    return OUTSIDE_DATA


@pytest.fixture
def provider(monkeypatch):
    """A fake provider on loopback that both SDKs are pointed at."""
    from support.provider import FakeProvider

    with FakeProvider() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def interruptible():
    """A shell starts background jobs deaf to Ctrl-C, and the tests may be one."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def pytest_xdist_auto_num_workers(config):
    """The marked tests run one at a time: they share downloads and environments, and each needs much memory."""
    return min(os.cpu_count() or 1, 4) if config.option.markexpr.startswith("not ") else 0
