"""Finds floods of white space in JSON. A grammar allows it between any two tokens, and a model can get stuck there."""

import json

from streamward.guards.json_text import Nesting

FLOOD = 2_000

_WHITESPACE = " \t\r\n"
_LONGEST_PARSED = 64_000  # a longer value is not kept, and counts as complete when its brackets balance


class Padding:
    """Measures the latest run of whitespace outside strings."""

    def __init__(self, is_json: bool | None) -> None:
        self.start = 0
        self.length = 0
        self._is_json = is_json  # None: the first visible character decides
        self._position = 0
        self._kept = ""
        self._nesting = Nesting()

    def add(self, block: str) -> None:
        if self._is_json is False:
            return
        self._position += len(block)
        visible = block.lstrip(_WHITESPACE)
        if self._is_json is None and visible:
            self._is_json = visible[0] in "{["
        if self._is_json:
            if self._position - len(block) < _LONGEST_PARSED:
                self._kept += block
            self._measure(block, len(block) - len(visible))

    def follows_one_value(self) -> bool:
        """Whether all that comes before the white space is one complete JSON value."""
        if self.start > len(self._kept):
            return self._nesting.depth == 0
        try:
            json.loads(self._kept[: self.start])
        except (ValueError, RecursionError):
            return False
        return True

    def _measure(self, block: str, leading: int) -> None:
        if not self._nesting.in_string:
            self.length += leading
        if self.length < FLOOD:  # a flood that ends within this block stays on record
            self._nesting.add(block)
        if self.length < FLOOD and leading < len(block):
            self.start = self._position - len(block) + len(block.rstrip(_WHITESPACE))
            self.length = 0 if self._nesting.in_string else self._position - self.start
