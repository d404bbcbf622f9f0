"""Chooses the chat template that a GGUF file is served with."""

import logging
import mmap
import re
import struct
from pathlib import Path

log = logging.getLogger(__name__)

TOOL_AWARE_CHATML = Path(__file__).with_name("chatml.jinja")
GGUF_STRING = 8
# Metadata comes first in the file; the largest vocabularies make it about 15 MB.
METADATA_BYTES = 64 * 2**20


def replacement_template(gguf: Path) -> str | None:
    """Our template for a ChatML model whose own ignores tools, as SmolLM2's does. None keeps the file's own."""
    own = _read_text(gguf, "tokenizer.chat_template.tool_use") or _read_text(gguf, "tokenizer.chat_template")
    if re.search(r"\btools\b", own):
        return None
    if not own or "<|im_start|>" in own:
        return TOOL_AWARE_CHATML.read_text(encoding="utf-8")
    log.warning("%s: its chat template has no place for tools, so the model will not see them", gguf.name)
    return None


def _read_text(gguf: Path, key: str) -> str:
    """A string of the metadata, or "". Found by its bytes: `gguf.GGUFReader` takes seconds over a vocabulary."""
    marker = struct.pack("<Q", len(key)) + key.encode() + struct.pack("<I", GGUF_STRING)
    with gguf.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        position = data.find(marker, 0, METADATA_BYTES)
        if position < 0:
            return ""
        data.seek(position + len(marker))
        length = int.from_bytes(data.read(8), "little")
        return data.read(min(length, METADATA_BYTES)).decode(errors="replace")
