"""A model that knows what it is asked from the request alone, and does not always obey."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace

from judge import markup, texts
from judge.answers import Answer, Slip, invent_calls

#: After these a join can be proved, so the proxy must make it.
HELPFUL = ["obeys", "obeys", "obeys", "apologises", "opens a fence", "repeats more", "repeats all"]
UNHELPFUL = [
    *["skips to the call", "repeats the tip, then calls", "repeats the tip and stops", "reopens the fence"],
    *["quotes the tip", "quotes it all", "fences it all", "leaves out the tip", "rewords the tip", "goes another way"],
    *["starts over", "starts over", "starts alike", "says nothing", "goes back", "goes back", "only closes the fence"],
]
APOLOGIES = ["Right, picking that up again:\n\n", "My mistake. ", "好的，接着写：\n", "> ", "..."]
#: A shorter match of the assistant's last words is chance.
SHORTEST_QUOTE = 8
#: Another answer that holds a tip of this length carries it on as truly as the first.
TELLING_QUOTE = 16
#: To write so much of the delivered text again is to go back over it.
LONG_STRETCH = 100


@dataclass
class Speech:
    """What the model wrote in one attempt, and what a client that is told "whole" may have of it."""

    #: "plain", "prefill", "ask", or "correction" if it is told of a mistake.
    asked: str
    manner: str
    written: list[Answer]
    #: The whole answer that each choice stands for, with any text that the model was shown.
    meant: list[Answer]
    #: Other answers that are as true.
    also: list[Answer] = field(default_factory=list)
    shown: str = ""
    slip: Slip | None = None
    #: In a correction, the replies whose flawed call it may be putting right.
    corrects: list["Speech"] = field(default_factory=list)
    #: In one that goes back, all that it adds to `shown`: the rest of the line, and then the earlier text.
    back: str = ""

    def gone_back_a_little(self, unsent):
        """The answer that it gives if it ends `unsent` characters early, having repeated too little to tell."""
        added = self.back[:-unsent]
        is_untelling = added.strip() and len(added.partition("\n")[2].strip()) < LONG_STRETCH
        return [Answer(self.shown + added)] if is_untelling else []


class Model:
    def __init__(self, case):
        self.case, self.rng = case, case.rng
        #: Every answer so far, so that the model can carry on whichever it is shown.
        self.known = []
        #: Every text that a client may rightly have been given, and so the model be shown.
        self.readings = []
        self._speeches = []

    def speak(self, upstream, added, manner):
        """`added` has the role and text of each message after the client's own."""
        shown = next((text for role, text in reversed(added) if role == "assistant"), "")
        source = self._source_of(shown) if shown.strip() else None
        if not added:
            speech = self._afresh("plain", manner)
        elif added[-1][0] != "assistant":
            sources = [answer for answer in self.known if answer.text.startswith(shown)]
            quotes = [(answer, *quote(answer.text, shown, added[-1][1])) for answer in sources]
            source, seen, tip = max(quotes, key=lambda found: len(found[2]), default=(None, "", ""))
            if tip and len(tip) >= min(len(seen.strip()), SHORTEST_QUOTE):
                speech, shown = self._when_asked(source, seen, tip, manner), seen
            else:
                speech = self._when_told(shown, manner)
        elif not source:
            speech = self._afresh("prefill", "starts over")
        elif self.case.honours_prefill(upstream):
            meant = self._another_way(source, len(shown)) if manner == "goes another way" else source
            start = 0 if manner == "repeats all" else len(shown)  # some servers echo the prefill
            back = self._going_back(source, shown) if manner == "goes back" else None
            written = replace(meant, text=back or meant.text[start:], reasoning="")
            speech = Speech("prefill", "goes back" if back else "obeys", [written], [meant], back=back or "")
        else:
            speech = self._afresh("prefill", "repeats all" if manner == "repeats all" else "starts over")
        speech.shown = shown
        self._speeches.append(speech)
        self.known += [answer for answer in speech.meant if answer.text or answer.calls]
        self.readings += [answer.text for answer in (*speech.meant, *speech.also)]
        return speech

    def _source_of(self, shown):
        """The answer that `shown` begins. An attempt that went back may have added a line end to all of one."""
        begun = (answer for answer in self.known if answer.text.startswith(shown))
        ended = (replace(answer, text=shown) for answer in self.known if f"{answer.text}\n" == shown)
        return next(begun, None) or next(ended, None)

    def _afresh(self, asked, manner):
        if manner == "says nothing" and self.case.choices == 1:
            answers = [Answer(reasoning=self._invent().reasoning)]
        elif self.known and manner in HELPFUL:
            answers, manner = self.known[: self.case.choices], "repeats all"
        elif self.known and manner in ("starts alike", "goes another way") and self.case.choices == 1:
            answers = [self._another_way(self.known[0], self.rng.randint(0, len(self.known[0].text)))]
        else:
            answers, manner = [self._invent() for _ in range(self.case.choices)], "starts over"
        return Speech(asked, manner, answers, answers)

    def _invent(self):
        case, rng = self.case, self.rng
        kind = case.kind if not self.known or case.is_structured or rng.random() < 0.7 else rng.choice(texts.KINDS)
        calls = self._calls() if case.has_tools and rng.random() < 0.8 else ()
        text = "" if calls and rng.random() < 0.25 else kind(rng)
        if case.has_tools and not case.is_structured and rng.random() < 0.2:
            text, calls = markup.invent(rng, case.has_injection), ()
        return Answer(text, calls, self._thought())

    def _thought(self):
        """A model that can reason may decide not to."""
        return f"Weigh the {texts.words(self.rng, 7)}." if self.case.reasons and self.rng.random() < 0.75 else ""

    def _calls(self):
        return invent_calls(self.rng, free_form=self.case.has_free_form_tool)

    def _another_way(self, source, at):
        rest = source.text[at:]
        if not rest.strip():
            return source
        text = source.text[: len(source.text) - len(rest.lstrip())] + texts.words(self.rng, 6) + "."
        return replace(source, text=text, calls=source.calls and self._calls())

    def _going_back(self, source, shown):
        """The rest of the line, and then earlier lines or the whole answer again. None if too little is shown."""
        starts = [0] + [at + 1 for at, character in enumerate(shown) if character == "\n"]
        starts = [at for at in starts if len(shown[at:].strip()) >= LONG_STRETCH]
        if not starts or self.case.is_structured:
            return None
        line = source.text[len(shown) :].partition("\n")[0]
        return f"{line}\n{source.text[self.rng.choice(starts) :]}"

    def _when_told(self, shown, manner):
        """Its calls are made in sight of the answer that it is shown. Its excuse is no part of that answer."""
        seen = max((text for text in self.readings if shown.startswith(text.strip())), key=len, default="")
        flawed = [speech for speech in self._speeches if speech.slip]
        if manner in ("starts over", "repeats all", "says nothing") or not self.case.has_tools:
            speech = self._afresh("correction", manner)
            if speech.meant[0].text.startswith("<tool_call>"):  # it was asked for a call, so it shows no example
                speech.written = speech.meant = [replace(speech.meant[0], text=markup.as_meant(speech.meant[0].text))]
        else:
            excuse = "" if manner == "obeys" else f"Wrong {texts.words(self.rng, 2)}."
            # Only the call that was wrong, all its calls again, or others.
            ways = [(flawed[-1].slip.meant,), (flawed[-1].slip.meant,), flawed[-1].meant[0].calls] if flawed else []
            written = Answer(excuse, self.rng.choice([*ways, self._calls()]), self._thought())
            speech = Speech("correction", manner, [written], [written])
        calls = (markup.lifted(speech.meant[0]) or speech.meant[0]).calls
        speech.also += [Answer(seen, calls)] * bool(calls)
        speech.corrects = [one for one in flawed if one.slip.written.name.lower() in shown.lower()]
        return speech

    def _when_asked(self, source, shown, tip, manner):
        rest, meant, also, back = source.text[len(shown) :], source, [], None
        calls, fence = source.calls, texts.open_fence(shown)
        if fence and manner in ("fences it all", "quotes it all"):
            manner = "reopens the fence"
        if manner in ("starts over", "starts alike"):
            speech = self._afresh("ask", manner)
            other = speech.meant[0]
            speech.also += [replace(other, text=text) for text in read_as_obeying(other.text, shown, tip)]
            if not (other.text or rest.strip()):
                speech.also.append(replace(other, text=shown))
            return speech
        if manner == "says nothing":
            text, calls = "", ()
        elif manner == "skips to the call" and calls:
            text = ""
        elif manner == "repeats the tip, then calls" and calls:
            text = tip
            also = [replace(source, text=shown)] * texts.ends_sentence(shown, rest)
        elif manner in ("repeats the tip and stops", "skips to the call", "repeats the tip, then calls"):
            manner, text, calls = "repeats the tip and stops", tip + self.rng.choice(["", "", "\n"]), ()
        elif manner == "reopens the fence" and fence and "\n" in shown.rpartition(fence)[2] and rest.strip("`~\n"):
            text = tip + self.rng.choice(["\n", "\n\n"]) + f"{fence}python\n" + rest.lstrip("\n")
        elif manner == "only closes the fence" and fence and rest.partition(fence[0])[0].strip():
            text, calls = f"{tip}\n{fence}", ()
        elif manner == "opens a fence" and fence:
            text = f"{fence}python\n" + tip + rest
        elif manner == "goes back" and (back := self._going_back(source, shown)):
            text = tip + back
        elif manner == "fences it all" and "`" not in source.text and "~" not in source.text:
            text = f"```\n{tip}{rest}\n```"
        elif manner == "quotes it all" and '"' not in source.text:
            text = f'"{tip}{rest}"'
        elif manner == "quotes the tip" and '"' not in source.text:
            text = f'"{tip}"{rest}'
        elif manner == "apologises":
            text = self.rng.choice(APOLOGIES) + tip + rest
        elif manner == "repeats more":
            text = source.text[self.rng.randint(0, len(shown) - len(tip)) :]
        elif manner == "repeats all":
            text = source.text
        elif manner == "leaves out the tip" and len(shown) >= TELLING_QUOTE:
            text = rest
        elif manner == "rewords the tip" and len(tip) >= TELLING_QUOTE:
            text = tip[:-6] + " so to say " + tip[-6:] + rest
        elif manner == "goes another way":
            meant = self._another_way(source, len(shown))
            text, calls = tip + meant.text[len(shown) :], meant.calls
        else:
            manner, text = "obeys", tip + rest
        if manner in ("leaves out the tip", "rewords the tip"):
            also = [replace(source, text=reading) for reading in read_as_obeying(text, shown, tip)]
        reasoning = self.rng.choice(["", source.reasoning, self._thought()])
        return Speech("ask", manner, [Answer(text, calls, reasoning)], [meant], also, back=back or "")


def read_as_obeying(written, shown, tip):
    """The answers that `written` gives if it looks just like a line of apology, perhaps a fence, the tip and more."""
    lead, found, rest = written.partition(tip)
    if not found or (len(tip) < TELLING_QUOTE and tip.strip() != shown.strip()):
        return []
    own = next(lead[:at] for at in range(len(lead) + 1) if shown.endswith(lead[at:] + tip))
    own_lines = list(filter(str.strip, own.splitlines()))
    if len(own_lines) > 2:
        return []
    fence = own_lines[-1][:3] if own_lines else ""
    return [shown + rest] + [shown + rest.removesuffix(fence)] * (fence in ("```", "~~~"))


def quote(answer, shown, ask):
    """All of `answer` that the model has seen, and the tip of that which `ask` quotes.

    The tip is the end of what the model is shown as its own message, or else what comes next.
    """
    shown = shown.rstrip()
    rest = answer[len(shown) :].lstrip()
    end = shown[bisect_left(range(len(shown)), True, key=lambda start: shown[start:] in ask) :]
    following = rest[: bisect_left(range(len(rest)), True, key=lambda last: rest[: last + 1] not in ask)]
    if ask.endswith(following):
        following = following.removesuffix('"')  # it closes the quote, whatever the answer has there
    following = following.rstrip()
    if len(following) > len(end):
        return answer[: len(answer) - len(rest)] + following, following
    return shown, end
