"""Reading a request, or a saved transcript in the form of one."""

from itertools import takewhile
from typing import Any

from taximeter.wire.apis.registry import APIS
from taximeter.wire.cache_marks import read_breakpoints
from taximeter.wire.lenient_json import as_dict, as_text, without_fields
from taximeter.wire.shapes import Api, Prompt
from taximeter.wire.thinking import without_thinking


def read_request(api: Api, body: Any) -> Prompt:
    """Never raises: what has the wrong shape is left out."""
    body, reader = as_dict(body), APIS[api]
    conversation = reader.read_conversation(body)
    leading = list(takewhile(lambda message: message.role == "system", conversation))
    return Prompt(
        model=as_text(body.get("model")),
        system="\n\n".join(message.text for message in leading if message.text),
        # A turn that is sent back has to read as it did when it was received.
        messages=tuple(
            without_thinking(message)[0] if message.role == "assistant" else message
            for message in conversation[len(leading) :]
        ),
        tools=tuple(reader.read_tools(body)),
        settings=without_fields(body, *reader.prompt_keys),
        cache_breakpoints=tuple(read_breakpoints(reader, body, conversation, len(leading))),
    )
