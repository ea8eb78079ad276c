"""Compares a new attempt's text with what the client already has, and lets through only what is new."""

import re
from abc import ABC, abstractmethod

from streamward.guards.markdown import FENCES, Markdown
from streamward.guards.strings import shared_length
from streamward.turn.resume.asking import period_of, tip_of
from streamward.turn.resume.endings import ends_a_sentence
from streamward.turn.resume.join import Misfit
from streamward.turn.resume.repeats import RepeatWatch

_LONGEST_BLANK = 1000
_LONGEST_WRAPPING = 200
# A repeat of so much of the old opening is a new start. After the tip it takes more to be sure.
_SHORTEST_OPENING, _SURE_OPENING = 12, 200
# A prefill that repeats this much of the end, yet less than the tip, may be overlapping or may mean it.
_DOUBTFUL_OVERLAP = 3
# Another answer might hold a shorter stretch of this one by chance, after a line of its own.
_SURE_REPEAT = 24
_QUOTES = {'"': '"', "'": "'", "“": "”", "「": "」", "`": "`", "**": "**", '"""': '"""'}
_WRAPPING = re.compile(
    r"\s*+(?P<apology>[^`\n]*(?:\n|[:：]|[.!] )\s*)??"
    r"(?:(?P<fence>`{3,}|~{3,})[\w+#-]*\s*|(?P<quote>\"\"\"|\*\*|[\"'“「`]))?"
    r"(?:\.\.\.|…|>)?\s*"
)
_ELLIPSES = ("...", "…")


class Aligner(ABC):
    """Takes the new attempt's answer piece by piece, and returns the text to deliver or raises `Misfit`."""

    #: The place where the new text carries on from the old has been found.
    joined = False
    #: It has been fed more than white space.
    has_text = False

    def __init__(self, delivered: str) -> None:
        # Models and providers add and drop white space at the start of a reply, so none is compared.
        self.old = delivered.lstrip()
        #: The new text that has not been let through.
        self.new = ""
        self._repeats = RepeatWatch(self.compared_for_repeats)

    @property
    def compared_for_repeats(self) -> str:
        """The text that the continuation must not go back over after the join."""
        return self.old

    @property
    def is_settled(self) -> bool:
        """Whether the join has been made, and no text is held."""
        return self.joined and not self._repeats.held

    @property
    def may_be_starting_again(self) -> bool:
        """Whether the text that has not been let through is, so far, the opening of the old."""
        return bool(new := self.new.strip()) and self.old.startswith(new)

    def feed(self, text: str) -> str:
        """Take more of the new text, and return what may be delivered now."""
        if self.joined:
            return self._repeats.feed(text)
        self.new += text
        self.has_text = self.has_text or not text.isspace()
        return self._let_through(self.judge(final=False))

    def end(self) -> str:
        """The new text is over. Return the rest of what it adds."""
        return ("" if self.joined else self._let_through(self.judge(final=True) or "")) + self._repeats.end()

    def drop_the_rest(self) -> None:
        """Take the text as joined, and give up whatever is held."""
        self.joined, self._repeats = True, RepeatWatch("")

    @abstractmethod
    def judge(self, final: bool) -> str | None:
        """Return what `new` adds to `old`, or None if it is too soon to tell."""

    def _let_through(self, added: str | None) -> str:
        self.joined = added is not None
        return self._repeats.feed(added or "")


class Replayed(Aligner):
    """Aligns the reply to the original request, sent again. It must say all of the old text again."""

    _matched = 0

    @property
    def compared_for_repeats(self) -> str:
        """No text is compared, since a replay is the model's own answer and whatever it repeats is meant."""
        return ""

    def judge(self, final: bool) -> str | None:
        new, self.new = self.new if self._matched else self.new.lstrip(), ""
        expected = self.old[self._matched : self._matched + len(new)]
        self._matched += len(expected)
        if not new.startswith(expected) or (final and self._matched < len(self.old)):
            raise Misfit("it said something else")
        return new[len(expected) :] if self._matched == len(self.old) else None


class Asked(Aligner):
    """Aligns the reply to an ask. It must repeat the tip, after at most a little wrapping and more of the old text."""

    def __init__(self, delivered: str, tip: str) -> None:
        super().__init__(delivered)
        self._tip = tip.strip()
        #: The marks of the fence that the delivered text has left open.
        self._fence = Markdown(self.old).open_fence
        self._searched = 0
        #: Where in the old text the new was last found.
        self._found_at = 0
        #: Once the tip has passed: what would close the wrapping. `new` then holds what follows the tip.
        self._closer: str | None = None

    def judge(self, final: bool) -> str | None:
        if self._closer is None and not self._pass_tip():
            if final:
                raise Misfit("it did not repeat the last words")
            return None
        if not (final or (self._closer == "" and self._is_plainly_new())):
            return None
        return self._checked(self._past_white_space(self._unwrapped(self.new)))

    def _past_white_space(self, added: str) -> str:
        """Remove the white space that the client already has after the tip, even if the model has miscounted it."""
        had, visible = self.old[len(self.old.rstrip()) :], added.lstrip()
        lead = added[: len(added) - len(visible)]
        if lead.startswith(had):
            return added[len(had) :]
        if visible and not ("\n" in lead and had.startswith(lead) and had.count("\n") == lead.count("\n")):
            raise Misfit("it put other white space at the cut")
        return visible

    def _pass_tip(self) -> bool:
        """Look for the tip. Once it has come, drop it with all before it, and return True."""
        old, new = self.old.rstrip(), self.new
        at = new.find(self._tip, max(self._searched - len(self._tip), 0))
        if at < 0:
            self._follow_old(max(self._searched, _LONGEST_WRAPPING))
            return False
        end = at + len(self._tip)
        # A lead-in may end as the old text before the tip does, so the repeat can begin anywhere in what they share.
        shared = shared_length(new[:end][::-1], 0, old[::-1])
        starts = range(min(end - shared, at), min(at, _LONGEST_WRAPPING) + 1)
        wrapping = next(filter(None, (_WRAPPING.fullmatch(new, 0, start) for start in starts)), None)
        if wrapping is None or (wrapping["apology"] and end - wrapping.end() < min(_SURE_REPEAT, len(old))):
            raise Misfit("it said other things before the last words")
        reopens = wrapping["fence"] and self._fence  # the model's own closing fence will serve the old one
        self._closer = "" if reopens else wrapping["fence"] or _QUOTES.get(wrapping["quote"], "")
        self.new = new[end:]
        return True

    def _follow_old(self, start: int) -> None:
        """Check that the new text, beyond the room for wrapping, is a stretch of the old."""
        old, new, self._searched = self.old, self.new, len(self.new)
        if not old.startswith(new[start:], self._found_at + start - _LONGEST_WRAPPING):
            self._found_at = old.find(new[_LONGEST_WRAPPING:])
            if self._found_at < 0:
                raise Misfit("it did not repeat the last words")

    def _is_plainly_new(self) -> bool:
        """Whether enough has come for `_checked` to give the verdict that it would give on all of the text."""
        added, opening = self.new.lstrip(), self.old[:_SURE_OPENING]
        if not added:
            if len(self.new) > _LONGEST_BLANK:
                raise Misfit("it went on with nothing but white space")
            return False
        signs = (opening if len(opening) >= _SHORTEST_OPENING else "", self._tip, *FENCES, *_ELLIPSES)
        if added == '"' or added.startswith(FENCES) or any(sign != added and sign.startswith(added) for sign in signs):
            return False
        line, line_break, next_line = self.new.partition("\n")
        if line_break:
            return not self._fence or len(next_line.lstrip(" \t")) > len(self._fence)
        return not self._fence or len(line) > _LONGEST_WRAPPING + len(self._fence) + 1

    def _unwrapped(self, added: str) -> str:
        """Remove the quote or fence that closes the one which the model put before the tip."""
        closer, trimmed = self._closer, added.rstrip()
        if not closer or not (closer in added or trimmed.endswith(closer[0])):
            return added
        inner, is_fence = trimmed.removesuffix(closer), closer.startswith(FENCES)
        if inner == trimmed or inner.lstrip().startswith(closer) or (is_fence and closer in inner):
            raise Misfit("its own quotes or fence could not be told from the answer")
        return inner.removesuffix("\n") if is_fence else inner

    def _checked(self, added: str) -> str:
        """Return the text that follows the tip, or raise `Misfit` if it does not carry the answer on."""
        old, visible = self.old, added.lstrip()
        if len(old) >= _SHORTEST_OPENING and visible.startswith(old[:_SURE_OPENING]):
            raise Misfit("it started again")
        if visible.startswith((self._tip, *_ELLIPSES)):
            raise Misfit("it said the last words twice, or trailed off")
        mark = self._fence[:1]
        ends_a_closer = old.endswith(mark) and added.startswith(mark)
        if mark and visible and not visible.strip(f"{mark}> \t\r\n") and not ends_a_closer:
            raise Misfit("it only closed the fence, as a model that stops early does too")
        if added[:1] == '"' and not added[1:2].strip() and old.count('"') % 2 == 0:
            raise Misfit("it copied a quote mark from the proxy's request")
        if self._opens_fence_again(added) or (
            visible.startswith(self._fence or FENCES) and not self._fence_fits(added)
        ):
            raise Misfit("it put a fence in the middle of the text")
        return added

    def _opens_fence_again(self, added: str) -> bool:
        """Whether the open fence is opened once more, with a language, on the line of the cut or the next."""
        again = rf"[^\n`]{{0,{_LONGEST_WRAPPING}}}\n?[ \t]*{self._fence}\w"
        return bool(self._fence and re.match(again, added))

    def _fence_fits(self, added: str) -> bool:
        """Whether a fence can stand straight after the tip."""
        old, before = self.old, added[: len(added) - len(added.lstrip())]
        line_is_over = old.rstrip(" \t").endswith("\n")
        if not (line_is_over or "\n" in before):
            return False
        if not self._fence:
            return line_is_over or ends_a_sentence(old)
        language, _, rest = added.lstrip().lstrip(self._fence[0]).partition("\n")
        return not (language.strip() or rest.lstrip().startswith(FENCES) or Markdown(rest).open_fence)


class Prefilled(Aligner):
    """Aligns the reply to a prefill. It may echo the prefill first, and must not overlap it or start again."""

    def __init__(self, delivered: str, trimmed: bool) -> None:
        super().__init__(delivered)
        self._tip = tip_of(self.old)
        #: White space that the client has, and the provider was not shown.
        self._unshown = self.old[len(self.old.rstrip()) :] if trimmed else ""
        self._found_at = 0

    def judge(self, final: bool) -> str | None:
        old, new = self.old, self.new.lstrip()
        lead = self.new[: len(self.new) - len(new)]
        if len(lead) > _LONGEST_BLANK:
            raise Misfit("it went on with nothing but white space")
        if not old.startswith(new, self._found_at):
            self._found_at = old.find(new)
        if self._found_at >= 0 and not final:
            return None  # it may yet turn out to be an echo
        if (at := new.find(self._tip)) >= 0 and old.endswith(echo := new[: at + len(self._tip)]):
            if len(echo) < _SHORTEST_OPENING or period_of(echo):
                raise Misfit("an echo could not be told from the answer going on")
            return new[len(echo) :]
        shared = shared_length(new, 0, old)
        if shared >= _SHORTEST_OPENING and old.find(old[:shared], 1) < 0:
            raise Misfit("it started again")
        if _overlaps(self._tip, lead + new) or _overlaps(self._tip, new) or _overlaps(self._tip.rstrip(), new):
            raise Misfit("it may have repeated the last characters")
        if lead.startswith(self._unshown):
            return lead[len(self._unshown) :] + new
        if lead or (new and not new[0].isalnum()):
            raise Misfit("it put other white space at the cut")
        return new


def _overlaps(old_end: str, new: str) -> bool:
    starts = re.finditer(f"(?={re.escape(new[:_DOUBTFUL_OVERLAP])})", old_end) if len(new) >= _DOUBTFUL_OVERLAP else ()
    return any(new.startswith(end := old_end[found.start() :]) and not end.isspace() for found in starts)
