"""A compressed request is read like any other."""

import gzip
import json

import httpx2
import pytest
from support.wire_samples import STREAMS, URLS, sse

from taximeter import meter
from taximeter.wire.decoding import Decoder, encoded

BODY = {"model": "m", "stream": True, "messages": [{"role": "system", "content": "Be brief."}]}


def post(url, content, encoding):
    """The call, and the body that reached the provider."""
    sent = []

    def answer(request):
        assert request.headers["content-encoding"] == encoding
        sent.append(request.read())
        return httpx2.Response(
            200, headers={"content-type": "text/event-stream"}, content=iter([sse(*STREAMS["chat"])])
        )

    with meter() as trace, httpx2.Client(transport=httpx2.MockTransport(answer)) as client:
        client.post(url, content=content, headers={"content-encoding": encoding})
    return trace[0], sent[0]


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd", "deflate, gzip"])
def test_it_is_read_and_an_edit_is_compressed_again(encoding):
    if Decoder(encoding).failed:
        pytest.skip(f"no library for {encoding} is installed")
    call, sent = post("http://127.0.0.1:9/v1/chat/completions", encoded(json.dumps(BODY).encode(), encoding), encoding)
    assert (call.api, call.system, call.gaps) == ("chat", "Be brief.", ())
    assert json.loads(Decoder(encoding).feed(sent)) == BODY | {"stream_options": {"include_usage": True}}


def test_one_that_needs_no_edit_keeps_its_bytes():
    content = gzip.compress(json.dumps(BODY | {"stream": False}).encode())
    assert post(URLS["chat"], content, "gzip")[1] == content


def test_one_that_cannot_be_decoded_is_sent_as_it_is_and_traced_as_not_read():
    call, sent = post(URLS["chat"], b"packed", "lzw")
    assert (call.gaps, call.output_tokens, sent) == (("request",), 47, b"packed")
    assert post("http://127.0.0.1:9/v1/chat/completions", b"packed", "lzw")[0].api == "/v1/chat/completions"
