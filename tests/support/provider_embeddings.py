"""Embeddings and rerankings as each host sends them. All texts get one vector, and documents keep their order."""

from support.provider_formats import new_id

_VECTOR = [1.0, 0.0]
_VECTOR_IN_BASE64 = "AACAPwAAAAA="


def embeddings(seen, reply):
    writers = {"gemini": _gemini, "vertex": _vertex, "bedrock": _bedrock, "cohere": _cohere, "ollama": _ollama}
    return writers.get(seen.host, _openai)(seen, reply.input_tokens)


def rerank(seen, reply):
    count = min(len(seen.body.get("documents") or []), seen.body.get("top_n") or seen.body.get("top_k") or 1000)
    ranked = [{"index": index, "relevance_score": 1 / (index + 1)} for index in range(count)]
    if seen.host == "cohere":
        return {"id": new_id(""), "results": ranked, "meta": _cohere_meta(search_units=1)}
    return {"object": "list", "data": ranked, "model": seen.model, "usage": {"total_tokens": reply.input_tokens}}


def _vectors(texts, vector=_VECTOR):
    return [vector] * (len(texts) if isinstance(texts, list) else 1)


def _openai(seen, tokens):
    vector = _VECTOR_IN_BASE64 if seen.body.get("encoding_format") == "base64" else _VECTOR
    vectors = _vectors(seen.body.get("input"), vector)
    # Voyage has the same form, with one count.
    usage = {"total_tokens": tokens} | ({} if seen.model.startswith("voyage") else {"prompt_tokens": tokens})
    return {
        "object": "list",
        "model": seen.model,
        "data": [{"object": "embedding", "index": index, "embedding": each} for index, each in enumerate(vectors)],
        "usage": usage,
    }


def _gemini(seen, tokens):
    if "requests" in seen.body:
        body = {"embeddings": [{"values": vector} for vector in _vectors(seen.body["requests"])]}
    else:
        body = {"embedding": {"values": _VECTOR}}
    return body if seen.model == "gemini-embedding-001" else body | {"usageMetadata": {"promptTokenCount": tokens}}


def _vertex(seen, tokens):
    if "instances" not in seen.body:
        return _gemini(seen, tokens)
    each, rest = divmod(tokens, len(seen.body["instances"]))
    counts = [each + rest] + [each] * (len(seen.body["instances"]) - 1)
    statistics = [{"token_count": count, "truncated": False} for count in counts]
    return {"predictions": [{"embeddings": {"values": _VECTOR, "statistics": one}} for one in statistics]}


def _bedrock(seen, tokens):
    if "cohere" in seen.model:  # Its count is only in a header.
        return {key: value for key, value in _cohere(seen, tokens).items() if key != "meta"}
    return {"embedding": _VECTOR, "inputTextTokenCount": tokens}


def _cohere(seen, tokens):
    return {
        "id": new_id(""),
        "texts": seen.body.get("texts") or [],
        "embeddings": {"float": _vectors(seen.body.get("texts") or seen.body.get("inputs"))},
        "response_type": "embeddings_by_type",
        "meta": _cohere_meta(input_tokens=tokens),
    }


def _cohere_meta(**billed):
    return {"api_version": {"version": "2"}, "billed_units": billed}


def _ollama(seen, tokens):
    if seen.route.endswith("/api/embeddings"):
        return {"embedding": _VECTOR}
    return {"model": seen.model, "embeddings": _vectors(seen.body.get("input")), "prompt_eval_count": tokens}
