"""Which dialect, if any, a path belongs to."""

from streamward.wire.chat import CHAT
from streamward.wire.dialect import Dialect
from streamward.wire.messages import MESSAGES
from streamward.wire.responses import RESPONSES

DIALECTS: tuple[Dialect, ...] = (CHAT, RESPONSES, MESSAGES)


def dialect_at(path: str) -> Dialect | None:
    path = path.rstrip("/")
    for dialect in DIALECTS:
        if path.endswith(dialect.path) or path.endswith(dialect.side_paths):
            return dialect
    return None
