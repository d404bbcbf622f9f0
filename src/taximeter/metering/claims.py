"""Marks the request that a transport is sending, so that the layers below it neither count it nor report it."""

from contextvars import ContextVar
from dataclasses import dataclass

from taximeter.wire.hosts import Address

_HTTPS_PORT = 443


@dataclass(eq=False, slots=True)
class Claim:
    """A transport's word that it has seen one request. It holds inside a `with` block, and in tasks started there.

    It does not cover everything in that block, because a test client runs a whole application inside its request.
    """

    address: Address
    body: bytes = b""
    metered: bool = False
    _sending: bool = False
    _outer: "Claim | None" = None

    def __enter__(self) -> None:
        self._outer, self._sending = current_claim.get(), True
        current_claim.set(self)

    def __exit__(self, *exception: object) -> None:
        current_claim.set(self._outer)
        self._outer, self._sending = None, False

    def covers_request(self, address: Address, body: bytes) -> bool:
        """Whether a lower transport is looking at this same request, perhaps on its way to another address."""
        same_place = (address.host, address.path) == (self.address.host, self.address.path)
        return self._sending and (same_place or (self.metered and bool(body) and body == self.body))

    def covers_connection(self, host: str, port: int | None) -> bool:
        # An unusual port tells the server even after its name has been resolved.
        return self.metered or host == self.address.host or port == self.address.port not in (None, _HTTPS_PORT)


current_claim: ContextVar[Claim | None] = ContextVar("taximeter_claim", default=None)
