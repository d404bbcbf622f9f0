"""Quicker forms of two things that are done several times for every model call."""

import json.encoder
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_MOST_REMEMBERED = 32


class IdentityCache(Generic[T]):
    """Remembers what was made of the very same objects, such as a list of tools that every request shares.

    It keeps them alive, so that no other object takes their ids. They must never be changed in place.
    """

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[object, T]] = {}

    def get(self, objects: tuple[object, ...], make: Callable[[], T]) -> T:
        key = tuple(map(id, objects))
        if (known := self._known.get(key)) is None:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            known = self._known[key] = objects, make()
        return known[1]


def compact_json(**options: Any) -> Callable[[object], str]:
    """`JSONEncoder(**options).encode` with no spaces, which unlike it builds its encoder once. A cycle is too deep."""
    like = json.JSONEncoder(**options)
    quote = json.encoder.encode_basestring_ascii if like.ensure_ascii else json.encoder.encode_basestring
    make_encoder = vars(json.encoder)["c_make_encoder"]
    pieces = make_encoder(None, like.default, quote, None, ":", ",", like.sort_keys, False, True)
    return lambda value: "".join(pieces(value, 0))
