"""The APIs that are read. A request belongs to the first that matches it."""

from taximeter.wire.apis import chat, cohere, converse, gemini, messages, ollama, responses, retrieval
from taximeter.wire.apis.protocol import WireApi
from taximeter.wire.shapes import Api

APIS: dict[Api, WireApi] = {
    api.name: api
    for api in (
        messages.API,
        chat.API,
        responses.API,
        gemini.API,
        converse.API,
        ollama.API,
        cohere.API,
        retrieval.EMBEDDINGS,
        retrieval.RERANK,
    )
}
