"""Half a surrogate pair is valid JSON, but text that holds one cannot be encoded, stored or sent back."""

from streamward.wire.jsonio import whole_characters
from streamward.wire.parts import Fragment, Frame, Part, Text, Usage, run_key_of, said_in, saying


class Surrogates:
    """Moves the first half of a pair to the delta that brings the second. A half that stays alone becomes U+FFFD."""

    def __init__(self) -> None:
        self._waiting: dict[object, Text | Fragment] = {}
        self.changed = False

    def mended(self, frames: list[Frame]) -> list[Frame]:
        out: list[Frame] = []
        for frame in (one for run in frames for one in run.split()):
            parts = frame.parts
            # An event that says anything else ends the text, and a half that was waiting stays alone.
            goes_on = all(isinstance(part, Text | Fragment | Usage) for part in parts)
            mended = [self._mended(part, goes_on) if isinstance(part, Text | Fragment) else part for part in parts]
            if not goes_on:
                alone = [saying(half, "\ufffd") for half in self._waiting.values()]
                out += [Frame.made(*alone)] if alone else []
                self._waiting.clear()
            if mended != parts:
                self.changed = True
                frame.edit([part for part in mended if not (isinstance(part, Text) and not part.text)])
            out.append(frame)
        return out

    def _mended(self, part: Text | Fragment, goes_on: bool) -> Part:
        half = self._waiting.pop(run_key_of(part), None)
        text = (said_in(half) if half else "") + said_in(part)
        if goes_on and "\ud800" <= text[-1:] <= "\udbff":
            bare = part if isinstance(part, Text) else Fragment(part.index, "", "", "", part.choice, exact=part.exact)
            self._waiting[run_key_of(part)] = saying(bare, text[-1])
            text = text[:-1]
        return saying(part, whole_characters(text))
