"""The one kind of table for all that the proxy learns or caches: bounded in bytes, and its entries expire."""

import math
from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

from cachetools import TLRUCache

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

#: About what an entry takes with a small key and a small value, in bytes.
ENTRY_SIZE = 600


class _Entry(NamedTuple, Generic[V]):
    value: V
    size: int
    expires: float


class Table(Generic[K, V]):
    """A mapping that forgets an entry when its lifetime is over, and the least recently used ones when it is full.

    It reads no clock: callers give the time, and may leave it out where entries do not expire.
    """

    def __init__(self, most_bytes: int, lifetime: float = math.inf) -> None:
        self._lifetime, self._now = lifetime, 0.0
        self._entries = TLRUCache[K, _Entry[V], float](
            most_bytes, lambda _key, entry, _now: entry.expires, lambda: self._now, lambda entry: entry.size
        )
        self._is_used = False

    @property
    def is_unused(self) -> bool:
        """Whether nothing has ever been put here, so that a caller need not work out a key."""
        return not self._is_used

    def get(self, key: K, now: float = 0) -> V | None:
        if not self._is_used:  # most tables of a healthy process stay empty, and a look-up costs a microsecond
            return None
        self._now = now
        try:
            return self._entries[key].value  # the cache's own `get` looks twice
        except KeyError:
            return None

    def put(self, key: K, value: V, now: float = 0, size: int = 0, lifetime: float | None = None) -> None:
        """Keep a value. `size` is the bytes that a large key or value takes; one larger than the table is not kept."""
        self._now, self._is_used = now, True
        entry = _Entry(value, ENTRY_SIZE + size, now + (self._lifetime if lifetime is None else lifetime))
        self._entries.pop(key, None)
        if entry.size <= self._entries.maxsize:
            self._entries[key] = entry

    def discard(self, key: K) -> None:
        if self._is_used:
            self._entries.pop(key, None)

    def items(self, now: float = 0) -> list[tuple[K, V]]:
        """The entries that have not expired, in the order in which they were put."""
        self._now = now
        return [(key, entry.value) for key, entry in self._entries.items()]
