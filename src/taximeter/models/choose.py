"""Turns a model's name into a model."""

from pathlib import Path

from taximeter.errors import UsageError, did_you_mean
from taximeter.models.anthropic import AnthropicModel
from taximeter.models.local import LocalModel
from taximeter.models.openai import OllamaModel, OpenAIModel
from taximeter.models.protocol import Model

DEFAULT_MODEL = "anthropic:claude-haiku-4-5"

_PROVIDERS = ("anthropic", "openai", "ollama", "local")


def resolve_model(model: str | Model) -> Model:
    if not isinstance(model, str):
        if not hasattr(model, "complete"):
            raise UsageError(f"a model is a name such as {DEFAULT_MODEL!r} or a ScriptedModel, not {model!r}")
        return model
    provider, _, name = model.strip().partition(":")
    if provider == "local":
        return LocalModel(Path(name).expanduser().absolute() if name else None)
    if name and provider == "anthropic":
        return AnthropicModel(name)
    if name and provider in ("openai", "ollama"):
        return OpenAIModel(name) if provider == "openai" else OllamaModel(name)
    raise UsageError(
        f"unknown model {model!r}: use anthropic:NAME, openai:NAME, ollama:NAME, local or local:FILE.gguf{_hint(model)}"
    )


def _hint(model: str) -> str:
    for prefix, provider in (("claude", "anthropic"), ("gpt", "openai")):
        if model.startswith(prefix):
            return f"; did you mean '{provider}:{model}'?"
    provider = model.partition(":")[0]
    return "" if provider in _PROVIDERS else did_you_mean(provider, _PROVIDERS)
