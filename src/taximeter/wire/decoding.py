"""Undoing a body's Content-Encoding as its bytes arrive, and doing it again after an edit."""

import zlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

_Step = Callable[[bytes], bytes]

_LIBRARIES = {"br": ("brotli", "brotlicffi"), "zstd": ("zstandard", "compression.zstd", "backports.zstd")}
_BUILT_IN = ("identity", "gzip", "x-gzip", "deflate")


class Decoder:
    """Never raises: on bytes or an encoding that it cannot decode it sets `failed` and gives no more."""

    def __init__(self, content_encoding: str) -> None:
        try:
            self._steps = [_step(name) for name in reversed(_names(content_encoding))] if content_encoding else []
            self.failed = False
        except (ImportError, LookupError):
            self.failed = True

    def feed(self, chunk: bytes) -> bytes:
        if self.failed:
            return b""
        try:
            for step in self._steps:
                chunk = step(chunk)
        except Exception:  # Each library has an error class of its own.
            self.failed = True
            return b""
        return chunk


def accepted(accept_encoding: str) -> str:
    """An Accept-Encoding header less what cannot be decoded here."""
    offers = [offer.strip() for offer in accept_encoding.split(",")]
    return ", ".join(offer for offer in offers if _can_decode(offer.partition(";")[0].strip().lower())) or "identity"


def encoded(content: bytes, content_encoding: str) -> bytes:
    """Only for an encoding that a `Decoder` has undone."""
    for name in _names(content_encoding):
        if name in _LIBRARIES:
            content = import_module(_library(name) or name).compress(content)
        else:
            content = zlib.compress(content, wbits=zlib.MAX_WBITS if name == "deflate" else zlib.MAX_WBITS | 16)
    return content


def _names(content_encoding: str) -> list[str]:
    return [name for name in map(str.strip, content_encoding.lower().split(",")) if name not in ("", "identity")]


def _can_decode(name: str) -> bool:
    return name in _BUILT_IN or (name in _LIBRARIES and _library(name) is not None)


@cache
def _library(name: str) -> str | None:
    installed = (module for module in _LIBRARIES[name] if find_spec(module.partition(".")[0]) and find_spec(module))
    return next(installed, None)


def _step(name: str) -> _Step:
    if name in ("gzip", "x-gzip"):
        return _Frames(lambda: zlib.decompressobj(zlib.MAX_WBITS | 16))
    if name == "deflate":
        return _Deflate()
    module = _library(name)
    if module is None:
        raise LookupError(name)
    library = import_module(module)
    if name == "br":
        process: _Step = library.Decompressor().process
        return process
    if module == "zstandard":
        return _Frames(lambda: library.ZstdDecompressor().decompressobj())
    return _Frames(library.ZstdDecompressor)


class _Frames:
    """A gzip or zstd body may be several compressed frames, end to end."""

    def __init__(self, new_decompressor: Callable[[], Any]) -> None:
        self._new_decompressor = new_decompressor
        self._decompressor = new_decompressor()

    def __call__(self, chunk: bytes) -> bytes:
        decoded = []
        while chunk:
            if self._decompressor.eof:
                self._decompressor = self._new_decompressor()
            decoded.append(self._decompressor.decompress(chunk))
            chunk = self._decompressor.unused_data if self._decompressor.eof else b""
        return b"".join(decoded)


class _Deflate:
    """Servers send deflate with and without its zlib header; the first two bytes tell which."""

    def __init__(self) -> None:
        self._start = b""
        self._decompress: _Step | None = None

    def __call__(self, chunk: bytes) -> bytes:
        if self._decompress is None:
            chunk = self._start = self._start + chunk
            if len(chunk) < 2:
                return b""
            has_header = chunk[0] & 0x0F == zlib.DEFLATED and int.from_bytes(chunk[:2]) % 31 == 0
            self._decompress = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS).decompress
        return self._decompress(chunk)
