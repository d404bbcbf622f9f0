"""Fetches a published model once, and keeps it as a GGUF file in the user's cache."""

import logging
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError
from taximeter.models.embedded.convert import CHECKPOINT_FILES, convert

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Published:
    """A SmolLM2 model on the Hugging Face Hub, and how it is stored here."""

    repository: str
    quantization: str
    download_size: str

    @property
    def name(self) -> str:
        return self.repository.rpartition("/")[2].lower()


DEFAULT = Published("HuggingFaceTB/SmolLM2-1.7B-Instruct", "Q4_0", "3.4 GB")


def cache_folder() -> Path:
    if chosen := os.environ.get("TAXIMETER_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    variable, usual = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", ".cache"))
    return Path(os.environ.get(variable) or Path.home() / usual) / "taximeter"


def fetch(model: Published) -> Path:
    """The model's GGUF file, made first if need be. A file under this name is always complete."""
    target = cache_folder() / "models" / f"{model.name}-{model.quantization.lower()}.gguf"
    if target.is_file():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _build_once(model, target)
    except OSError as error:
        raise UsageError(
            f"cannot store the local model in {target.parent}: {error}. Set TAXIMETER_CACHE_DIR to use another folder"
        ) from error
    return target


def _build_once(model: Published, target: Path) -> None:
    from filelock import FileLock, Timeout

    lock = FileLock(target.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.warning("waiting for another process that is fetching %s", model.repository)
        lock.acquire()
    try:
        if not target.is_file():
            _build(model, target)
    finally:
        lock.release()


def _build(model: Published, target: Path) -> None:
    # The folder outlives an interruption, so that a finished download is not repeated.
    workshop = target.with_suffix(".download")
    unfinished = workshop / "unfinished.gguf"
    log.warning("fetching %s (%s), once, into %s", model.repository, model.download_size, target.parent)
    _download(model, workshop)
    _convert_with_progress(model, workshop, unfinished)
    with unfinished.open("rb+") as file:
        os.fsync(file.fileno())
    unfinished.replace(target)
    shutil.rmtree(workshop, ignore_errors=True)


def _download(model: Published, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    for abandoned in list(folder.rglob("*.incomplete")):
        abandoned.unlink()
    # One file at a time: the thread pool of `snapshot_download` would hold up Ctrl-C until it had finished.
    for name in CHECKPOINT_FILES:
        try:
            hf_hub_download(model.repository, name, local_dir=folder)
        except Exception as error:  # its errors share no base class, and vary with its HTTP library
            raise UsageError(
                f"cannot download {name} of {model.repository} from Hugging Face: {error}\n"
                "Try again, or use a file that you have: --model local:FILE.gguf"
            ) from error


def _convert_with_progress(model: Published, checkpoint: Path, target: Path) -> None:
    from huggingface_hub.utils.tqdm import tqdm

    size = (checkpoint / "model.safetensors").stat().st_size
    # The Hub's own bar, which looks like the download's and obeys the same switch. It has no type hints.
    progress: Any = tqdm
    with progress(desc="converting to GGUF", total=size, unit="B", unit_scale=True, disable=None) as bar:
        try:
            convert(checkpoint, target, model.quantization, bar.update)
        except (KeyError, ValueError) as error:
            shutil.rmtree(checkpoint, ignore_errors=True)
            raise UsageError(
                f"cannot convert {model.repository} ({error!r}). The download was discarded: try again"
            ) from error
