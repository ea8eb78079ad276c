"""The key that the proxy holds for an upstream."""

import re
from contextlib import suppress
from pathlib import Path

_LONGEST_FILE = 1 << 16
_QUOTED = re.compile(r"""["'`].*["'`],?|[{\[].*[}\]]""")
# The padding of base64 is an `=` with nothing after it, and some keys are `id:secret`.
_NAMED = re.compile(r"((export|set) +)?([A-Z][A-Z\d_]*|[\w-]*(?i:key|token)) *= *[^= ]|[\w-]+: ")


def check_key(key: str, is_whole_header: bool = False) -> None:
    """Raise ValueError if `key` is not a key alone. The message follows the name of its file or variable.

    `is_whole_header` says that the key is sent with nothing before it, so it may begin with `Bearer`.
    """
    if not (key and key.isascii() and key.isprintable()):
        raise ValueError("must hold the key alone, on one line, saved as UTF-8")
    if _NAMED.match(key):
        raise ValueError("holds a name before the key, as in NAME=key. Keep the key alone")
    if _QUOTED.fullmatch(key):
        raise ValueError("holds quotes or brackets around the key. Keep the key alone")
    if key.lower().startswith("bearer ") and not is_whole_header:
        raise ValueError("holds `Bearer` before the key, which streamward adds itself. Keep the key alone")


class Secret:
    """A secret, and where it came from, which is all that a message may say of it."""

    def __init__(self, secret: str, source: str) -> None:
        self._secret, self.source = secret, source

    def reveal(self) -> str:
        return self._secret


class SecretFile(Secret):
    """A key that is read again when its file changes. While the file is missing or unusable, the last key stands."""

    def __init__(self, path: Path, is_whole_header: bool = False) -> None:
        """Read the file, and raise OSError or ValueError if it holds no key."""
        super().__init__("", str(path))
        self._path, self._is_whole_header = path, is_whole_header
        self._version: tuple[int, ...] = ()
        self._refresh()

    def reveal(self) -> str:
        with suppress(OSError, ValueError):
            self._refresh()
        return self._secret

    def _refresh(self) -> None:
        status = self._path.stat()
        if (version := (status.st_ino, status.st_ctime_ns, status.st_size)) == self._version:
            return
        if status.st_size > _LONGEST_FILE:
            raise ValueError("is too large to be a key")
        secret = self._path.read_text("utf-8-sig", errors="replace").strip()
        check_key(secret, self._is_whole_header)
        self._secret, self._version = secret, version
