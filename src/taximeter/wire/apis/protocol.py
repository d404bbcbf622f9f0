"""What each API's module provides."""

from typing import Protocol

from taximeter.wire.lenient_json import Json
from taximeter.wire.shapes import ParsedResponse


class Stream(Protocol):
    """Gathers a stream's events into the body that the call would have had without streaming."""

    ended: bool
    """The API's final event was seen."""

    def add(self, event: Json) -> str:
        """Takes an event and gives the reply text in it."""

    def parsed(self) -> ParsedResponse:
        """What was seen so far. It is `complete` if the response could end here with nothing missing."""
