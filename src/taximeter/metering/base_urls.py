"""The environment variables through which clients are told where a provider is."""

from collections.abc import Mapping
from urllib.parse import urlsplit

BEDROCK_VARIABLES = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL", "AWS_BEDROCK_RUNTIME_ENDPOINT")
OTHER_SIGNED_VARIABLES = ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "AWS_BEDROCK_BASE_URL")

# LiteLLM, DSPy and most SDKs read one or both of PROVIDER_API_BASE and PROVIDER_BASE_URL.
_PROVIDERS = ("ANTHROPIC", "OPENAI", "GEMINI", "OLLAMA", "COHERE", "GROQ", "MISTRAL", "DEEPSEEK", "OPENROUTER", "XAI")
VARIABLES = (
    *(f"{provider}_{ending}" for provider in _PROVIDERS for ending in ("BASE_URL", "API_BASE")),
    "ANTHROPIC_API_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "AZURE_OPENAI_ENDPOINT",
    "AZURE_API_BASE",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
    "OLLAMA_HOST",
    "CO_API_URL",
    *BEDROCK_VARIABLES,
    *OTHER_SIGNED_VARIABLES,
)
_OLLAMA_PORT = 11434


def base_urls(environment: Mapping[str, str]) -> dict[str, str]:
    """The URLs that are set, by variable. A value that is no HTTP URL is left out."""
    urls = {name: _url(name, value) for name in VARIABLES if (value := environment.get(name, "").strip())}
    return {name: url for name, url in urls.items() if url}


def _url(name: str, value: str) -> str | None:
    try:
        if name == "OLLAMA_HOST" and "://" not in value:
            parts = urlsplit(f"//{value}")
            host = parts.hostname or "127.0.0.1"
            value = f"http://{f'[{host}]' if ':' in host else host}:{parts.port or _OLLAMA_PORT}{parts.path}"
        parts = urlsplit(value)
        return value if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 else None
    except ValueError:
        return None
