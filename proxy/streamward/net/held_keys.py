"""Keeps the keys that the proxy holds from its clients, when an upstream's error quotes one."""

from collections.abc import Iterable

from streamward.config.plan import Endpoint
from streamward.net import reading
from streamward.net.upstream import Reply, Take, UpstreamError
from streamward.observe.credentials import masker, secrets_in, written_forms
from streamward.observe.passed import MOST_KEPT


def without_keys(data: bytes, endpoints: Iterable[Endpoint]) -> bytes:
    """Star out the credentials that the config gives these upstreams."""
    return masker(_held_for(endpoints))(data)


def masked(reply: Reply, to: Endpoint) -> Reply:
    """Star out the upstream's credentials in an error's body. Any other reply is returned as it is."""
    if reply.status < 400 or not (keys := _held_for([to])) or not reading.is_readable(reply.headers):
        return reply
    return _MaskedError(reply, keys)


def _held_for(endpoints: Iterable[Endpoint]) -> list[str]:
    return secrets_in({}, "", [], endpoints)


class _MaskedError(Reply):
    """Passes an error on as it comes, but for bytes that may begin a key. A compressed one is decoded at its end."""

    def __init__(self, reply: Reply, keys: list[str]) -> None:
        self._reply, self._mask, self._held, self._has_ended = reply, masker(keys), b"", False
        self._forms = written_forms(keys)
        self.status, self.headers = reply.status, reply.headers.copy()
        self._is_compressed = self.headers.popall("Content-Encoding", None) is not None
        if self._is_compressed:
            self.headers.popall("Content-Length", None)

    async def feed_to(self, take: Take) -> bool:
        try:
            self._has_ended = self._has_ended or await self._reply.feed_to(lambda chunk: self._add(chunk, take))
        except UpstreamError:
            self._release(take)
            raise
        return self._has_ended and self._release(take)

    def close(self, spent: bool = False) -> None:
        self._reply.close(spent)

    def _add(self, chunk: bytes, take: Take) -> bool:
        if self._is_compressed:
            self._held += chunk[: MOST_KEPT - len(self._held)]
            return True
        data = self._mask(self._held + chunk)
        begun = (size for form in self._forms for size in range(1, len(form)) if data.endswith(form[:size]))
        safe = len(data) - max(begun, default=0)
        self._held = data[safe:]
        return not safe or take(data[:safe])

    def _release(self, take: Take) -> bool:
        rest, self._held = self._held, b""
        rest = rest and self._mask(reading.error_text(rest, self._reply.headers))
        return not rest or take(rest)
