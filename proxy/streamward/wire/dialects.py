"""The list of dialects, and the only ways in which code outside `wire` gets hold of one."""

from collections.abc import Mapping
from functools import lru_cache

from streamward.wire.chat import CHAT
from streamward.wire.dialect import Dialect
from streamward.wire.gemini import GEMINI
from streamward.wire.messages import MESSAGES
from streamward.wire.messages.vertex import VERTEX
from streamward.wire.ollama import OLLAMA
from streamward.wire.responses import RESPONSES

DIALECTS: tuple[Dialect, ...] = (CHAT, RESPONSES, MESSAGES, OLLAMA, GEMINI, VERTEX)
#: For errors and examples where nothing says which dialect is meant.
DEFAULT: Dialect = CHAT
#: By the name that users give in options and rules.
DIALECT_NAMED = {dialect.name: dialect for dialect in DIALECTS}


@lru_cache(maxsize=64)
def dialect_at(path: str) -> Dialect | None:
    """Returns the dialect of a POST to this path, which has no query."""
    return next((dialect for dialect in DIALECTS if dialect.takes(path)), None)


def dialect_of_client(path: str, headers: Mapping[str, str]) -> Dialect:
    """Returns the dialect whose conventions for base URLs and keys a request of any kind follows."""
    for dialect in (posted,) if (posted := dialect_at(path)) else DIALECTS:
        if dialect.is_client(path, headers):
            return dialect
    return DEFAULT


def stored_id_in(path: str) -> str | None:
    """Returns the id of the stored object that a path names, in any dialect."""
    return next(filter(None, (dialect.stored_id_in(path) for dialect in DIALECTS)), None)
