"""Which dialect, if any, a path belongs to."""

from streamward.wire.chat import Chat
from streamward.wire.dialect import Dialect

CHAT = Chat()
DIALECTS: tuple[Dialect, ...] = (CHAT,)


def dialect_at(path: str) -> Dialect | None:
    path = path.rstrip("/")
    for dialect in DIALECTS:
        if path.endswith(dialect.path):
            return dialect
    return None
