"""AWS Signature Version 4 covers a request's address and body, so a changed request must be signed again."""

import os
import re
from collections.abc import Callable, Mapping
from functools import wraps
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

from taximeter.redaction import learn

_CREDENTIAL = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([a-z0-9-]+)/([a-z0-9-]+)/aws4_request")
_SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_MOST_CREDENTIALS = 256

_credentials: dict[str, Any] = {}


class Signature(NamedTuple):
    """Who signed a request, and for what."""

    key_id: str
    region: str
    service: str


def is_signed(headers: Mapping[str, str]) -> bool:
    return headers.get("authorization", "").startswith("AWS4-")


def signature_of(headers: Mapping[str, str]) -> Signature | None:
    found = _CREDENTIAL.match(headers.get("authorization", ""))
    return Signature(*found.groups()) if found else None


def unsigned(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _SIGNATURE_HEADERS}


def signed(
    method: str, url: str, headers: Mapping[str, str], body: bytes, signature: Signature, credentials: Any
) -> dict[str, str]:
    """The headers with a new signature, for the same region and service."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    learn(credentials.secret_key)
    learn(credentials.token or "")
    headers = unsigned(headers)
    # HTTP libraries may still change the other headers, which need not be signed.
    covered = {name: value for name, value in headers.items() if name.startswith(("x-amz", "host", "content-type"))}
    request = AWSRequest(method, url, covered, body)
    SigV4Auth(credentials, signature.service, signature.region).add_auth(request)
    return headers | {name.lower(): value for name, value in request.headers.items()}


def credentials_behind(signature: Signature) -> Any | None:
    """The very credentials that made `signature`, if this process has them."""
    if credentials := _credentials.get(signature.key_id):
        return credentials
    secret = os.environ.get("AWS_SECRET_ACCESS_KEY")
    if not (secret and os.environ.get("AWS_ACCESS_KEY_ID") == signature.key_id and find_spec("botocore")):
        return None
    from botocore.credentials import Credentials

    return Credentials(signature.key_id, secret, os.environ.get("AWS_SESSION_TOKEN"))


def remember_credentials(auth: ModuleType) -> None:
    """Watch botocore's signer, which boto3, aiobotocore, LiteLLM and both SDKs' Bedrock clients all use."""
    signer = getattr(auth, "SigV4Auth", None) or auth.CrtSigV4Auth
    add_auth: Callable[..., Any] = signer.add_auth

    @wraps(add_auth)
    def add_auth_and_remember(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = add_auth(self, *args, **kwargs)
        _credentials[self.credentials.access_key] = self.credentials
        if len(_credentials) > _MOST_CREDENTIALS:
            _credentials.pop(next(iter(list(_credentials))), None)
        return result

    signer.add_auth = add_auth_and_remember
