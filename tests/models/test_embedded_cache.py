"""The cache under interruption and contention, with the download and the conversion stood in for."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from taximeter.errors import UsageError
from taximeter.models.embedded import weights

pytestmark = pytest.mark.local_model


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    def download(repository, name, local_dir):
        local_dir.mkdir(exist_ok=True)
        (local_dir / name).write_text("not what was published")

    monkeypatch.setenv("TAXIMETER_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return tmp_path / "models"


def test_an_interrupted_conversion_leaves_no_model_and_the_next_run_tidies_up(monkeypatch, cache):
    def interrupted(checkpoint, target, *_):
        target.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(weights, "convert", interrupted)
    with pytest.raises(KeyboardInterrupt):
        weights.fetch(weights.DEFAULT)
    assert not list(cache.glob("*.gguf"))

    monkeypatch.setattr(weights, "convert", lambda checkpoint, target, *_: target.write_text("whole"))
    model = weights.fetch(weights.DEFAULT)
    assert model.read_text() == "whole"
    assert [path for path in cache.iterdir() if path.suffix != ".lock"] == [model]


def test_two_fetches_at_once_convert_once(monkeypatch):
    conversions, other_is_waiting = [], Event()

    def convert(checkpoint, target, *_):
        conversions.append(other_is_waiting.wait(30))
        target.write_text("whole")

    monkeypatch.setattr(weights, "convert", convert)
    monkeypatch.setattr(weights.log, "warning", lambda text, *_: "waiting" in text and other_is_waiting.set())
    with ThreadPoolExecutor(2) as pool:
        assert [path.read_text() for path in pool.map(weights.fetch, [weights.DEFAULT] * 2)] == ["whole"] * 2
    assert conversions == [True]


def test_a_failed_download_is_explained(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UsageError, match=r"(?s)cannot download.*no route.*local:FILE"):
        weights.fetch(weights.DEFAULT)


def test_a_damaged_download_is_discarded(cache):
    with pytest.raises(UsageError, match="cannot convert"):
        weights.fetch(weights.DEFAULT)
    assert not list(cache.glob("*.download"))
