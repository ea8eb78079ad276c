"""Mends a stream whose every delta repeats all the text before it."""

from itertools import pairwise

from streamward.guards.guard import Context, Guard
from streamward.wire.parts import Boundary, Channel, Fragment, Frame, Part, Text, Usage, saying

_FEWEST_DELTAS = 3
#: So many characters said over again are proof in mid-text. Where the text ends, the deltas are enough.
_REPEATED = 24
_FEWEST_CHARACTERS = 5  # distinct ones: "ha", "haha", "hahaha" and "-", "--", "---" are healthy
_MOST_HELD = 32

#: A choice, and its answer or its reasoning.
_TextKey = tuple[int, Channel]


class CumulativeText(Guard):
    """Holds deltas while each extends the one before. A healthy stream's second delta does not, and ends the guard."""

    name = "text_cumulative"
    _in_doubt = _proven = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        #: The deltas of each choice's answer and reasoning, until there is proof.
        self._chains: dict[_TextKey, list[str]] = {}
        #: The text of each that has been passed on.
        self._sent: dict[_TextKey, str] = {}

    def take(self, frame: Frame, out: list[Frame]) -> None:
        if self.spent or not (frame.parts or self.held):
            out.append(frame)
        elif self._proven:
            out += map(self._mended, frame.split())
        elif frame.plain and frame.members:
            first, second = frame.members[1][:2]
            if self._in_doubt or _extends(second, first):
                for half in frame.halves():
                    self.take(half, out)
            else:
                self.spent = True
                out.append(frame)
        else:
            self._weigh(frame, out)

    def close(self, whole: bool, out: list[Frame]) -> None:
        if self.held:
            self._decide(out, ended=True)

    def _weigh(self, frame: Frame, out: list[Frame]) -> None:
        ended = False
        for part in frame.parts:
            if not isinstance(part, Text):
                ended = ended or type(part) is not Usage
                self.spent = self.spent or (type(part) is Fragment and not self._in_doubt)  # the text is over
            elif (chain := self._chains.get(key := (part.choice, part.channel))) is None:
                self._chains[key] = [part.text]
                if not self._in_doubt:
                    self._sent[key] = part.text
                ended = ended or self.context.request.choices == 1
            elif _extends(part.text, chain[-1]):
                chain.append(part.text)
                self._in_doubt = True
            else:
                self.spent = True
        if not self._in_doubt:
            out.append(frame)
            return
        self.held.append(frame)
        if self.spent:
            self.release(out)
        else:
            self._decide(out, ended)

    def _decide(self, out: list[Frame], ended: bool) -> None:
        if any(_is_proof(chain, ended) for chain in self._chains.values()):
            self._proven = True
            self.repairs.add(self.name)
            self.held = list(map(self._mended, self.held))
        elif ended or len(self.held) > _MOST_HELD:
            self.spent = True
        else:
            return
        self.release(out)

    def _mended(self, frame: Frame) -> Frame:
        parts: list[Part] = []
        for part in frame.parts:
            if isinstance(part, Text):
                key, text = (part.choice, part.channel), part.text
                sent = self._sent.get(key, "")
                new = text.removeprefix(sent)
                self._sent[key] = sent + new  # a delta that repeats nothing is new text
                if new:
                    parts.append(saying(part, new))
            else:
                parts.append(part)
                if isinstance(part, Boundary):
                    self._sent.clear()
        return frame if parts == frame.parts else frame.edit(parts)


def _extends(later: str, earlier: str) -> bool:
    return len(later) > len(earlier) and later.startswith(earlier)


def _is_proof(deltas: list[str], ended: bool) -> bool:
    if len(deltas) < _FEWEST_DELTAS or not (ended or sum(map(len, deltas[:-1])) >= _REPEATED):
        return False
    whole = deltas[-1]
    says_news = any(not whole.startswith(later[len(earlier) :].strip()) for earlier, later in pairwise(deltas))
    return says_news and len(set(whole)) >= _FEWEST_CHARACTERS
