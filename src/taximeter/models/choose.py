"""Turns a model's name into a model."""

from collections.abc import Callable
from pathlib import Path

from taximeter.errors import UsageError, did_you_mean
from taximeter.models.anthropic import AnthropicModel
from taximeter.models.bedrock import BedrockModel
from taximeter.models.gemini import GeminiModel
from taximeter.models.local import LocalModel
from taximeter.models.openai import OllamaModel, OpenAIModel
from taximeter.models.protocol import Model

DEFAULT_MODEL = "anthropic:claude-haiku-4-5"

_HOSTED: dict[str, Callable[[str], Model]] = {
    "anthropic": AnthropicModel,
    "openai": OpenAIModel,
    "gemini": GeminiModel,
    "bedrock": BedrockModel,
    "ollama": OllamaModel,
}
_PROVIDERS = (*_HOSTED, "local")
_NAMES: dict[str, str | tuple[str, ...]] = {
    "anthropic": "claude",
    "openai": "gpt",
    "gemini": "gemini-",
    "bedrock": ("arn:", "us.", "eu.", "apac.", "global.", "amazon.", "anthropic."),
}
"""How each provider's names start, for a model that is given without its provider."""


def resolve_model(model: str | Model) -> Model:
    if not isinstance(model, str):
        if not hasattr(model, "complete"):
            raise UsageError(f"a model is a name such as {DEFAULT_MODEL!r} or a ScriptedModel, not {model!r}")
        return model
    provider, _, name = model.strip().partition(":")
    if provider == "local":
        return LocalModel(Path(name).expanduser().absolute() if name else None)
    if name and provider in _HOSTED:
        return _HOSTED[provider](name)
    raise UsageError(
        f"unknown model {model!r}: use anthropic:NAME, openai:NAME, gemini:NAME, bedrock:ID, ollama:NAME, "
        f"local or local:FILE.gguf{_hint(model)}"
    )


def _hint(model: str) -> str:
    for provider, start in _NAMES.items():
        if model.startswith(start):
            return f"; did you mean '{provider}:{model}'?"
    provider = model.partition(":")[0]
    return "" if provider in _PROVIDERS else did_you_mean(provider, _PROVIDERS)
