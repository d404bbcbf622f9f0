"""Any model on Amazon Bedrock, through the Converse API."""

import os
import re
from functools import cache
from typing import Any
from urllib.parse import quote

from taximeter.concurrency import in_thread
from taximeter.errors import UsageError
from taximeter.models.anthropic import claude_version, merged_turns, sendable_blocks
from taximeter.models.cloud import CloudModel
from taximeter.models.hosted import key_from
from taximeter.models.protocol import HistoryEntry, Request
from taximeter.records import Message, ToolSpec

_TOKEN = "AWS_BEARER_TOKEN_BEDROCK"
_CACHE_POINT = {"cachePoint": {"type": "default"}}


class BedrockModel(CloudModel):
    prefix = "bedrock"
    api = "converse"

    def check(self) -> None:
        if not key_from(_TOKEN):
            self._credentials()
        self._region()

    def base_url(self) -> str:
        chosen = os.environ.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME") or os.environ.get("AWS_ENDPOINT_URL")
        return (chosen or f"https://bedrock-runtime.{self._region()}.amazonaws.com").rstrip("/")

    def path(self, *, stream: bool) -> str:
        return f"/model/{quote(self.name, safe='')}/converse{'-stream' if stream else ''}"

    async def authorization(self, url: str, content: bytes) -> dict[str, str]:
        if token := key_from(_TOKEN):
            return {"authorization": f"Bearer {token}"}
        credentials = await in_thread(self._credentials)  # Renewing a role's credentials blocks.
        return _signature(credentials, self._region(), url, content)

    def body(self, request: Request) -> dict[str, Any]:
        # A model that cannot cache refuses a cache point.
        cached = [_CACHE_POINT] if claude_version(self.name) >= (4, 0) else []
        body: dict[str, Any] = {"inferenceConfig": {"maxTokens": request.max_tokens}}
        if request.system:
            body["system"] = [{"text": request.system}, *cached]
        if request.tools:
            body["toolConfig"] = {"tools": [*map(_tool, request.tools)]}
        turns = merged_turns((entry, self._blocks(entry, request)) for entry in request.history)
        if turns and turns[-1]["role"] == "user":
            turns[-1]["content"].extend(cached)
        return body | {"messages": turns}

    def _blocks(self, entry: HistoryEntry, request: Request) -> list[dict[str, Any]]:
        message = entry.message
        if entry.native:
            return sendable_blocks(entry, self.name, request)
        if message.role == "tool":
            return [self._result(message)]
        calls = [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.arguments}} for c in message.tool_calls]
        return [{"text": message.text}, *calls] if message.text else [*calls]

    def _result(self, message: Message) -> dict[str, Any]:
        text = message.text if message.text.strip() else "(no output)"
        result = {"toolUseId": message.tool_call_id, "content": [{"text": text}]}
        # Other models refuse the flag, and have the text's "Error:" to go by.
        flagged = message.is_error and ("claude" in self.name or "nova" in self.name)
        return {"toolResult": result | ({"status": "error"} if flagged else {})}

    def _region(self) -> str:
        in_arn = re.match(r"arn:[\w-]+:bedrock:([\w-]+):", self.name)
        region = in_arn[1] if in_arn else os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if not region and not key_from(_TOKEN):
            region = self._session().get_config_variable("region")
        if not region or not re.fullmatch(r"[a-z0-9-]+", region):  # It becomes part of the host that gets the token.
            raise UsageError(f"{self.label} needs AWS_REGION, such as us-east-1{f', not {region!r}' if region else ''}")
        return region

    def _session(self) -> Any:
        try:
            return _session_for(tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))))
        except ImportError:
            raise UsageError(
                f"{self.label} needs {_TOKEN}, in the environment or in .env; "
                "to sign with your AWS credentials, add the extra `bedrock`: pip install 'taximeter[bedrock]'"
            ) from None

    def _credentials(self) -> Any:
        session = self._session()
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            if credentials := session.get_credentials():
                return credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise UsageError(f"{self.label} cannot use your AWS credentials: {error}") from None
        raise UsageError(f"{self.label} needs {_TOKEN}, or AWS credentials such as AWS_PROFILE or AWS_ACCESS_KEY_ID")


def _signature(credentials: Any, region: str, url: str, content: bytes) -> dict[str, str]:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    request = AWSRequest("POST", url, data=content)
    SigV4Auth(credentials, "bedrock", region).add_auth(request)
    return dict(request.headers)


def _tool(tool: ToolSpec) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}  # An empty one is refused.
    return {"toolSpec": {"name": tool.name, **described, "inputSchema": {"json": tool.parameters}}}


@cache
def _session_for(variables: tuple[tuple[str, str], ...]) -> Any:
    """A session keeps the credentials that it found, so there is one for each state of the AWS variables."""
    import botocore.session

    return botocore.session.get_session()
