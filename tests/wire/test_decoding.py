import gzip
import zlib

import pytest

from taximeter.wire.decoding import Decoder, accepted

TEXT = b"data: hello\n\n" * 20


def decode(encoding, body, size):
    decoder = Decoder(encoding)
    decoded = b"".join(decoder.feed(body[start : start + size]) for start in range(0, len(body), size))
    return decoded, decoder.failed


@pytest.mark.parametrize("size", [1, 7, 9999])
@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("", TEXT),
        ("identity", TEXT),
        ("GZIP", gzip.compress(TEXT)),
        ("gzip", gzip.compress(TEXT[:50]) + gzip.compress(TEXT[50:])),
        ("deflate", zlib.compress(TEXT)),
        ("deflate", zlib.compress(TEXT, wbits=-15)),
        ("deflate, gzip", gzip.compress(zlib.compress(TEXT))),
    ],
    ids=range(7),
)
def test_a_body_is_decoded_in_any_chunks(encoding, body, size):
    assert decode(encoding, body, size) == (TEXT, False)


@pytest.mark.parametrize(("encoding", "module"), [("br", "brotli"), ("zstd", "zstandard")])
def test_an_optional_encoding_is_decoded_when_its_library_is_there(encoding, module):
    assert decode(encoding, pytest.importorskip(module).compress(TEXT), 3) == (TEXT, False)
    assert accepted(encoding) == encoding


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd", "rot13"])
def test_what_cannot_be_decoded_fails_quietly(encoding):
    assert decode(encoding, b"\xff" * 20, 5) == (b"", True)


def test_only_what_can_be_decoded_is_accepted():
    assert accepted("gzip;q=0.8, rot13, *, Deflate") == "gzip;q=0.8, Deflate"
    assert accepted("rot13") == "identity"
