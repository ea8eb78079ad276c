"""Knows which reasoning tags a target may write, and whether a request has a use of its own for one."""

import re
from functools import lru_cache

from streamward.config.plan import Plan, Target
from streamward.config.rules import Tag, matches
from streamward.guards.markers import Markers
from streamward.wire.request import Request

# The words before a tag, in the same clause, that forbid it or only ask about it.
_NO_REQUEST = re.compile(
    r"(?:n't|n’t|\b(?:not|never|no|without|omit|avoid|what|why|how)\b|不要|禁止)[^.,;!?\n，。]*\Z", re.IGNORECASE
)
_CLAUSE = 100


class Vocabulary:
    """A target's tags, compiled once."""

    def __init__(self, target: Target, plan: Plan, bare_closer: str) -> None:
        parsed = target.provider.parses_reasoning
        tags = [tag for tag in target.tags if not (parsed and tag.needs_closer)]
        self.by_opener = {tag.open.lower(): tag for tag in reversed(tags)}
        self.live_openers = Markers(tag.open for tag in tags if not tag.needs_closer)
        # A reply that skips its thinking can still start with the closer.
        noise = [marker for tag in tags if not (tag.plain or tag.needs_closer) for marker in (tag.close, *tag.then)]
        self.leading = Markers([*(tag.open for tag in tags), *noise])
        self.first_characters = {marker[0].lower() for marker in (*self.by_opener, *noise)}
        #: The block that the chat template has opened, and how thoughts begin if the model may skip them.
        self.preopened: Tag | None = None
        self.thoughts_begin: Markers | None = None
        if target.closer_only != "off" and not parsed:
            known = (tag for tag in tags if tag.close == target.closer)
            self.preopened = next(known, Tag(open="<think>", close=target.closer))
            rule = next(rule for rule in plan.rules.models if rule.closer_only and matches(rule.match, target.model))
            self.thoughts_begin = Markers(rule.thoughts_begin) if rule.thoughts_begin else None
        elif bare_closer:
            self.preopened = next(tag for tag in tags if tag.close == bare_closer)
        self._only_leading = not (self.preopened or target.mid_answer)

    def is_plain_start(self, character: str) -> bool:
        """Whether an answer that starts so is prose to its end."""
        return self._only_leading and bool(character.strip()) and character.lower() not in self.first_characters


vocabulary = lru_cache(maxsize=1024)(Vocabulary)


@lru_cache(maxsize=256)
def endings(closer: str, call_openers: tuple[str, ...], opener: str) -> Markers:
    """Return the markers that end a block, together with the forms in which reasoning merely mentions them."""
    mentions = [f"`{marker}" for marker in call_openers]
    mentions += [marker + after for marker in call_openers for after in (" ", "`", ".", ",", "</")]
    return Markers(filter(None, [closer, f"`{closer}`", opener, *call_openers, *mentions]))


def is_spelled_as(tag: Tag, written: str) -> bool:
    """Whether the letter case is the tag's. `[Think]` may be a link, and `<Reasoning>` a component."""
    if tag.needs_closer or tag.open.startswith("["):
        return written == tag.open
    return not tag.plain or written in (tag.open, tag.open.upper())


def is_the_applications(tag: Tag, request: Request) -> bool:
    """Whether the conversation asks for the tag or shows it as the format."""
    if tag.needs_closer:
        return False
    opener = tag.open.lower()
    word = opener.strip("<>")
    for role, text in request.spoken():
        if word not in (text := text.lower()):
            continue
        if role == "assistant":
            if text.lstrip().startswith(opener):
                return True
        elif role in ("system", "developer", "user") and any(
            tag.plain or not _NO_REQUEST.search(text, max(found.start() - _CLAUSE, 0), found.start())
            for found in _naming(opener).finditer(text)
        ):
            return True
    return False


def _naming(opener: str) -> re.Pattern[str]:
    opening = rf"{re.escape(opener.removesuffix('>'))}(?![\w-])"
    return re.compile(rf"{opening}|{re.escape(opener.strip('<>'))}[\"'`]?\s+(?:xml\s+)?(?:tag|element|block)")
