"""Watches a continuation to its end for text that goes back over what the client already has.

Both texts are read as sentences; a line is at least one. New sentences that the client has are held, as one *copy*,
until the copy ends. It is then judged by what it copies and where it stands. A refrain, boilerplate in code and the
header of a second table are let through. In doubt the copy is refused, which costs an attempt and repeats nothing.
"""

import re
from bisect import bisect_left, insort
from typing import NamedTuple

from streamward.guards.markdown import Markdown
from streamward.turn.resume.join import Misfit

_SENTENCE_END = re.compile(r"\n|(?<=[^\d\s][.!?]) |[。！？]")
_NUMBERED = re.compile(r"[-#/*_ ]*(?:[^\W\d]+ )?(\d{1,4})(?:[.):：](?!\d)|、| [-–—] )")
_HEADING = re.compile(r"#|.*[:：][*_]*\Z")
_CITATION = re.compile(r"\S*?://\S*")
_ROW = re.compile(r"[-*+•] |\|")
# Words, or the rule under a table's header. A lone bracket could come before anything.
_LEAD_IN = re.compile(r"[^\W\d_]|\A\|")
# Lengths of a copy, counting only the sentences that the client has once: from these on, it may be going back.
_STEP, _STRETCH, _LINES, _PARAGRAPH, _ANY_TEXT = 16, 40, 60, 200, 1000
_LONGEST_VERSE = 100
_MOST_HELD = 4000
_HEADER_ROWS = 2


class _Sentence(NamedTuple):
    """One that the client has."""

    position: int
    previous: str
    in_code: bool
    #: It is part of a line that is too long for verse.
    in_prose: bool


class RepeatWatch:
    """Feed it the text that a continuation adds. It returns what may be delivered, or raises `Misfit`."""

    def __init__(self, delivered: str) -> None:
        #: Each sentence that the client has. None stands for one that may recur: a link, or one that it has twice.
        self._known: dict[str, _Sentence | None] = {}
        #: The length of all the client's sentences, the continuation's among them, and the number of those noted.
        self._size = self._count = 0
        #: The place of the last noted sentence that is no refrain. A copy that reaches it has reached the end.
        self._last_telling = -1
        #: How many new sentences with words in them the continuation has added, besides the one that was cut.
        self._added = 0
        #: The last sentence before the copy, and the number of the last numbered one.
        self._previous, self._number = "", 0
        self._markdown, self._in_code = Markdown(), False
        #: The start of the sentence in which the text was cut, until the continuation has ended it.
        self._cut: str | None = self._read(delivered)
        self._last_whole = self._last_telling
        self._sorted = sorted(self._known)
        self._end_of_text = delivered[-2:]
        #: Whether the line of the cut has ended, and whether the continuation has added a sentence after that line.
        self._is_past_cut_line, self._has_moved_on = delivered.endswith("\n"), False
        self._after_blank_line = delivered[len(delivered.rstrip()) :].count("\n") > 1
        self._copy: list[str] = []
        #: The sentence that is being written, and whether it has already proved to be new.
        self._sentence, self._is_new = "", False
        self.held = ""

    def feed(self, text: str) -> str:
        """Take more text, and return whatever is now known not to go back."""
        before, self._end_of_text = self._end_of_text, (self._end_of_text + text)[-2:]
        text, start = before + text, len(before)
        going: list[str] = []
        for found in _SENTENCE_END.finditer(text, start):
            going += self._extend(text[start : found.end()]), self._end_sentence()
            self._is_past_cut_line |= found[0] == "\n"
            start = found.end()
        return "".join(going) + self._extend(text[start:])

    def end(self) -> str:
        """The text is over. Judge what is held, and return it."""
        if not self._is_new and self._sentence.strip():
            begun = self._sentence.strip()
            if begun in self._known or len(begun) >= _STRETCH:
                self._copy.append(self._completion_of(begun))
        self._is_new = True
        return self._release()

    def _read(self, delivered: str) -> str:
        """Note the whole sentences of the delivered text, and return the unfinished one."""
        *lines, last = delivered.split("\n")
        for line in lines:
            self._note_line(f"{line}\n")
        return self._note_line(last)

    def _note_line(self, line: str) -> str:
        self._in_code, start = bool(self._markdown.fence) or line.startswith(("  ", "\t")), 0
        self._markdown.add(line)
        for found in _SENTENCE_END.finditer(line):
            self._note(line[start : found.end()].strip(), in_prose=len(line) > _LONGEST_VERSE)
            start = found.end()
        return line[start:]

    def _note(self, sentence: str, in_prose: bool) -> None:
        if sentence:
            noted = _Sentence(self._count, self._previous, self._in_code, in_prose and not self._in_code)
            if sentence not in self._known or not any(map(str.isalpha, sentence)):
                self._last_telling = self._count
            self._known[sentence] = None if sentence in self._known or _CITATION.fullmatch(sentence) else noted
            self._count += 1
            self._follow(sentence)

    def _follow(self, sentence: str) -> None:
        numbered = _NUMBERED.match(sentence)
        self._size += len(sentence)
        self._previous, self._number = sentence, int(numbered[1]) if numbered else self._number

    def _completion_of(self, begun: str) -> str:
        """A sentence of the client's that begins so, or ""."""
        at = bisect_left(self._sorted, begun)
        return self._sorted[at] if at < len(self._sorted) and self._sorted[at].startswith(begun) else ""

    def _extend(self, text: str) -> str:
        if self._is_new:
            self._sentence += text[: max(_MOST_HELD - len(self._sentence), 0)]
            return text
        self._sentence += text
        self.held += text
        begun = self._sentence.strip()
        self._is_new = bool(begun) and not self._completion_of(begun)
        return self._release() if self._is_new or len(self.held) > _MOST_HELD else ""

    def _end_sentence(self) -> str:
        written, self._sentence, self._is_new = self._sentence, "", False
        sentence, cut, self._cut = written.strip(), self._cut, None
        if sentence in self._known and not (cut and cut.strip() and len(sentence) < _STEP):
            self._copy.append(sentence)
            return ""
        if not sentence and self._copy:
            return ""
        is_blank = not sentence and not (cut and cut.strip())
        going = "" if is_blank else self._release()  # a blank line belongs with what follows it
        if cut and cut.strip():
            self._note((cut + written).strip(), in_prose=len(cut + written) > _LONGEST_VERSE)
            self._sorted = sorted(self._known)
        elif sentence:
            self._has_moved_on = self._is_past_cut_line
            self._added += any(map(str.isalpha, sentence))
            if cut is not None:  # the cut came just before this sentence
                self._known[sentence] = _Sentence(self._count, self._previous, self._in_code, in_prose=False)
                insort(self._sorted, sentence)
            self._follow(sentence)
        self._after_blank_line = is_blank
        return going

    def _release(self) -> str:
        if why := self._copy and self._objection():
            raise Misfit(f"it went back over {why}")
        for sentence in self._copy:
            self._follow(sentence)
            self._has_moved_on = True
        held, self.held, self._copy = self.held, "", []
        return held

    def _objection(self) -> str | None:
        """What the copy goes back over, or None if a healthy answer could well repeat it."""
        once = {text: sentence for text in self._copy if (sentence := self._known[text])}
        if not once:
            return None
        positions = [sentence.position for sentence in once.values()]
        from_start, to_cut = min(positions) == 0, max(positions) >= self._last_whole
        size = sum(map(len, self._copy if from_start and to_cut else once))
        if size >= _STEP and self._breaks_the_numbering():
            return "an earlier step"
        if size < (_STEP if from_start and to_cut and not self._has_moved_on else _STRETCH):
            return None
        # It follows the sentence at the cut, and runs through the cut to that sentence again.
        follows_the_cut = self._previous in once and once[self._previous].position > self._last_whole
        goes_round = self._last_whole in positions and follows_the_cut
        is_rewind = goes_round or (to_cut and not self._has_moved_on) or (from_start and not self._starts_afresh)
        words = [text for text, sentence in once.items() if not sentence.in_code]
        # After something new, code and tables often recur: the next record, or the lines before and after an edit.
        # A closing fence or bracket is not enough before a copy that runs to the very end.
        to_end = max(positions) >= self._count - 1
        may_recur = self._has_moved_on and (self._added or not to_end)
        telling_size = sum(len(text) for text in words if text[0] != "|") if may_recur else size
        if is_rewind or size >= _ANY_TEXT or ((from_start or to_cut) and telling_size * 2 >= self._size):
            return "the delivered text"
        first = self._known[self._copy[0]]
        # The first attempt had begun this copy, if the same words lead up to it as to the original.
        was_begun = first is not None and first.previous == self._previous and bool(_LEAD_IN.search(first.previous))
        step = _NUMBERED.match(self._copy[0])
        at_once = not (self._starts_afresh or was_begun or (step and 1 < int(step[1]) == self._number + 1))
        rows, follows_a_row = sum(map(bool, map(_ROW.match, words))), _ROW.match(self._previous) and not was_begun
        is_last_table = rows > _HEADER_ROWS and to_end and self._added <= 1  # with at most a line to introduce it
        if rows and (at_once or (follows_a_row and _ROW.match(self._copy[0])) or is_last_table):
            return "earlier rows"
        prose = sum(len(text) for text in words if once[text].in_prose)
        is_stanza = self._after_blank_line and not prose
        if prose >= _PARAGRAPH or (at_once and not is_stanza and (prose or sum(map(len, words)) >= _LINES)):
            return "earlier sentences"
        return None

    def _breaks_the_numbering(self) -> bool:
        """Whether the copy's first numbered line neither follows the last one nor begins a new list."""
        first = next(filter(None, map(_NUMBERED.match, self._copy)), None)
        if first is None or not self._known[first.string] or int(first[1]) == self._number + 1:
            return False
        return int(first[1]) > 1 or not self._starts_afresh or bool(_NUMBERED.match(self._previous))

    @property
    def _starts_afresh(self) -> bool:
        """Whether something new leads up to the copy: a sentence of the continuation's own, or a heading."""
        return self._has_moved_on or bool(_HEADING.match(self._previous))
