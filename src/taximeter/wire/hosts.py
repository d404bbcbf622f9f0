"""What is known about providers' hosts."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

_PROVIDER_HOST = re.compile(
    r"(?:.+\.)?(?:"
    r"api\.(?:anthropic|openai|groq|deepseek|cohere|voyageai|githubcopilot)\.com"
    r"|api\.(?:mistral|cerebras|x|z|together|fireworks|perplexity|moonshot|cohere|novita|sambanova)\.ai"
    r"|api\.together\.xyz|api\.deepinfra\.com|open\.bigmodel\.cn|openrouter\.ai|ollama\.com|router\.huggingface\.co"
    r"|openai\.azure\.com|services\.ai\.azure\.com"
    r"|(?:generativelanguage|claude|(?:[\w-]+-)?aiplatform)\.googleapis\.com"
    r"|bedrock-runtime\.[\w-]+\.amazonaws\.com|bedrock-mantle\.[\w-]+\.api\.aws"
    r")"
)
_LOOPBACK = re.compile(r"localhost|.+\.localhost|127(?:\.\d+){3}|::1|0\.0\.0\.0|host\.docker\.internal")
_OLLAMA_PORT = 11434


class Address(NamedTuple):
    host: str = ""
    port: int | None = None
    path: str = ""

    def is_under(self, *domains: str) -> bool:
        return any(self.host == domain or self.host.endswith(f".{domain}") for domain in domains)

    def is_local_ollama(self) -> bool:
        return self.port == _OLLAMA_PORT and bool(_LOOPBACK.fullmatch(self.host))

    def is_provider(self) -> bool:
        return bool(_PROVIDER_HOST.fullmatch(self.host)) or self.is_local_ollama()


@lru_cache(maxsize=512)
def address_of(url: str) -> Address:
    try:
        parts = urlsplit(url)
        return Address(parts.hostname or "", parts.port, parts.path.rstrip("/"))
    except ValueError:
        return Address()
