"""With `--sign-bedrock`: signs a program's Bedrock requests again, for the address that they really go to."""

import logging
import re
from dataclasses import replace
from typing import Any

from taximeter.metering import signing
from taximeter.metering.transports.driver import HttpRequest

_MODEL_PATH = re.compile(r"/model/[^?]+/(?:converse|converse-stream|invoke|invoke-with-response-stream|count-tokens)")


class BedrockSigner:
    """Lends the user's AWS identity to programs, and so signs nothing but calls to models. A proxy has one."""

    def __init__(self) -> None:
        self._credentials: Any = None
        self._mentioned: set[str] = set()

    @staticmethod
    def may_sign(method: str, path: str, signature: signing.Signature) -> bool:
        """`path` is what follows the base URL."""
        return method == "POST" and signature.service == "bedrock" and bool(_MODEL_PATH.fullmatch(path))

    def signed(self, request: HttpRequest, signature: signing.Signature) -> HttpRequest:
        """It may block while credentials are fetched. Raises PermissionError if there are none."""
        credentials = self._frozen_credentials()
        if signature.key_id != credentials.access_key and signature.key_id not in self._mentioned:
            self._mentioned.add(signature.key_id)
            logging.getLogger("taximeter").warning(
                "taximeter: the program signed with another AWS key than yours, and may have meant another role; "
                "--sign-bedrock sends its calls as you"
            )
        headers = signing.signed(request.method, request.url, request.headers, request.body, signature, credentials)
        return replace(request, headers=headers)

    def _frozen_credentials(self) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session

        try:
            self._credentials = self._credentials or Session().get_credentials()
            if self._credentials:
                return self._credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise PermissionError(f"--sign-bedrock cannot get your AWS credentials: {error}") from None
        raise PermissionError("--sign-bedrock finds no AWS credentials of yours")
