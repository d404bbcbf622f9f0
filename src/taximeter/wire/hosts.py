"""What is known about providers' hosts."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

_PROVIDER_HOST = re.compile(
    r"(?:.+\.)?(?:"
    r"api\.(?:anthropic|openai|groq|deepseek|cohere|voyageai|githubcopilot)\.com"
    r"|api\.(?:mistral|cerebras|x|z|together|fireworks|perplexity|moonshot|cohere|novita|sambanova)\.ai"
    r"|api\.together\.xyz|api\.deepinfra\.com|open\.bigmodel\.cn|openrouter\.ai|ollama\.com|router\.huggingface\.co"
    r"|openai\.azure\.com|services\.ai\.azure\.com"
    r"|(?:generativelanguage|claude|(?:[\w-]+-)?aiplatform)\.googleapis\.com"
    r"|aiplatform\.\w+\.rep\.googleapis\.com"
    r"|bedrock-runtime(?:-fips)?\.[\w-]+\.amazonaws\.com|bedrock-mantle\.[\w-]+\.api\.aws"
    r")"
)
_LOOPBACK = re.compile(r"localhost|.+\.localhost|127(?:\.\d+){3}|::1|0\.0\.0\.0|host\.docker\.internal")
_OLLAMA_PORT = 11434

Platform = Literal["bedrock", "vertex", "ai_studio", "azure", "cohere", "ollama"]

_PLATFORM_PATHS: dict[Platform, re.Pattern[str]] = {
    "bedrock": re.compile(r"/model/.+/(?:converse|converse-stream|invoke|invoke-with-response-stream)$"),
    "vertex": re.compile(r"/publishers/[^/]+/models/[^/]+:\w+$"),
    "ai_studio": re.compile(r"/models/[^/]+:\w+Contents?$"),
    "azure": re.compile(r"/openai/deployments/"),
    "cohere": re.compile(r"/v2/(?:chat|embed|rerank)$"),
    "ollama": re.compile(r"/api/(?:chat|generate|embed|embeddings)$"),
}
_MODEL_IN_PATH = re.compile(r"/deployments/([^/]+)/|/models/([^/]+):\w+$|/model/(.+)/(?:invoke|converse)[\w-]*$")


class Address(NamedTuple):
    host: str = ""
    port: int | None = None
    path: str = ""

    def is_under(self, *domains: str) -> bool:
        return any(self.host == domain or self.host.endswith(f".{domain}") for domain in domains)

    def is_local(self) -> bool:
        return bool(_LOOPBACK.fullmatch(self.host))

    def is_local_ollama(self) -> bool:
        return self.port == _OLLAMA_PORT and self.is_local()

    def is_provider(self) -> bool:
        return bool(_PROVIDER_HOST.fullmatch(self.host)) or self.is_local_ollama()

    def platform(self) -> Platform | None:
        """Whose form of path this is. A gateway or a private endpoint changes the host and keeps the path."""
        return _platform_of(self.path)

    def model(self) -> str:
        """The model or deployment that Azure, Vertex, Gemini and Bedrock name in the path, or ""."""
        found = _MODEL_IN_PATH.search(unquote(self.path))
        return next(filter(None, found.groups())) if found else ""


@lru_cache(maxsize=512)
def _platform_of(path: str) -> Platform | None:
    return next((name for name, form in _PLATFORM_PATHS.items() if form.search(path)), None)


def is_provider_host(host: str, port: int | None = None) -> bool:
    """Whether a connection to this host name is to a model provider. The port matters only for a local Ollama."""
    return Address(host.lower().strip("[]").removesuffix("."), port).is_provider()


@lru_cache(maxsize=512)
def address_of(url: str) -> Address:
    try:
        parts = urlsplit(url)
        return Address(parts.hostname or "", parts.port, parts.path.rstrip("/").replace("%3A", ":"))
    except ValueError:
        return Address()
