"""Google's APIs name the model, and whether to stream, in the path: …/models/MODEL:METHOD."""

import re
from urllib.parse import quote, unquote

_VERSION = r"/v\d+(?:(?:alpha|beta)\d*)?"
_VERSION_IN_A_PATH = re.compile(rf"(?:/upload|/download)?{_VERSION}(?=/)")


class ModelPaths:
    """The paths of one API, given its methods for a whole and for a streamed answer."""

    def __init__(self, collection: str, whole: str, streamed: str) -> None:
        """`collection` is a pattern for what stands before the model's name."""
        self._whole, self._streamed = whole, streamed
        self._pattern = re.compile(rf"/(?:{collection})/([^/?]+?)(?::|%3[aA])({whole}|{streamed})/?(?=\?|$)")

    def read(self, path: str) -> tuple[str, bool] | None:
        """Returns the model that a path names, and whether it asks for a stream. None if it is no such path."""
        found = self._pattern.search(path)
        return (unquote(found[1]), found[2] == self._streamed) if found else None

    def changed(self, path: str, model: str | None, unstreamed: bool) -> str:
        """Returns the path and query that ask for another model, or for no stream."""
        if not ((model or unstreamed) and (found := self._pattern.search(path))):
            return path
        name = quote(model.removeprefix("models/"), safe="@") if model else found[1]
        rest = path[found.end() :]
        if unstreamed:
            rest = re.sub(r"(?<=[?&])alt=sse&?", "", rest).rstrip("?&")
        return f"{path[: found.start(1)]}{name}:{self._whole if unstreamed else found[2]}{rest}"


def from_version_on(path: str) -> str:
    """Returns the end of a path from its last version on, or nothing if it has no version."""
    starts = [found.start() for found in _VERSION_IN_A_PATH.finditer(path)]
    return path[starts[-1] :] if starts else ""


def without_version(base: str) -> str:
    """Returns the path of a base URL without the version that it ends in, and any /openai after that."""
    return re.sub(rf"{_VERSION}(?:/openai)?$", "", base)
