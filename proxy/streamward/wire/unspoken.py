"""Tells a 404 for an API that a server lacks from one for a model or an id."""

import re

from streamward.wire.dialect import Dialect
from streamward.wire.failure import told_in_bytes

# All that web frameworks and servers say of a path that they lack, where they do not quote it.
_NO_SUCH_PATH = re.compile(
    r"\W*(40[45]\W*)?((page|file|resource|route|url) )?(not found|(method )?not allowed)?\W*", re.I
)
_NO_TEXT = told_in_bytes(b"").message


def lacks(dialect: Dialect, status: int, body: bytes) -> bool:
    """Whether this answer to a request in `dialect` shows that the server has no such path."""
    if status not in (404, 405):
        return False
    message = told_in_bytes(body).message.removeprefix(_NO_TEXT)
    return bool(_NO_SUCH_PATH.fullmatch(message[:100]) or re.search(rf"{dialect.path}(?![/\w])", message))
