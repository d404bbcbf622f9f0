"""The embedded model: llama.cpp on a loopback port, spoken to like any compatible host."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from taximeter.concurrency import in_thread
from taximeter.metering.off_the_clock import off_the_clock
from taximeter.metering.scope import owner, replaying
from taximeter.models.embedded import server
from taximeter.models.openai import OpenAIModel
from taximeter.models.protocol import Request


class LocalModel(OpenAIModel):
    prefix = provider = "local"
    window: int | None = server.CONTEXT_TOKENS

    def __init__(self, gguf: Path | None = None) -> None:
        super().__init__(gguf.stem if gguf else "smollm2-1.7b-instruct")
        self._gguf = gguf

    def check(self) -> None:
        server.check_available(self._gguf)

    async def address(self) -> tuple[str, str]:
        if replaying():
            return "http://127.0.0.1/v1", "none"  # nothing is sent, so no server and no extra is needed
        self.check()
        # A run cannot load a factory's model beforehand, so the download may fall inside a trial.
        with off_the_clock(scope.meter) if (scope := owner()) else nullcontext():
            address = await in_thread(server.start, self._gguf)
        return address.base_url, address.api_key

    def body(self, request: Request) -> dict[str, Any]:
        return {"temperature": 0, **super().body(request)}
