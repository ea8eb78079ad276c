"""The ways in which healthy servers differ from each other. A server keeps its habits on every attempt."""

import random
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Habits:
    #: Leaves the reasoning in the answer, between tags.
    tags_reasoning: bool
    #: Sends a body when asked for a stream, and a stream when asked for a body.
    ignores_stream: bool
    small_deltas: bool
    sends_comments: bool
    ends_lines_in_crlf: bool
    omits_space_after_data: bool
    #: Begins a new block or item of text after the first paragraph. Chat has none.
    splits_text: bool
    #: Messages alone.
    sends_pings: bool
    # The rest are Chat's alone.
    finishes_with_output: bool
    sends_whole_calls: bool
    counts_in_every_event: bool
    #: Says with the first of its reasoning that a signature will follow.
    names_reasoning_format: bool
    #: Opens with a chunk that has no id and no choices, as Azure does.
    opens_blank: bool
    omits_end_marker: bool
    #: Puts a thought signature on the first call of a choice, as Gemini does.
    signs_calls: bool

    @classmethod
    def of(cls, seed):
        rng = random.Random(f"habits {seed}")
        return cls(*(rng.random() < _SHARES.get(field.name, 0.12) for field in fields(cls)))

    def names(self):
        return [field.name for field in fields(self) if getattr(self, field.name)]

    def framed(self, steps, rng, may_comment):
        """The steps of a stream, with this server's line ends and comments."""
        framed = []
        for step in steps:
            if isinstance(step, bytes):
                if self.sends_comments and may_comment and rng.random() < 0.3:
                    framed.append(self._spelt(b": processing\n\n"))
                step = self._spelt(step)
            framed.append(step)
        return framed

    def _spelt(self, data):
        if self.omits_space_after_data:
            data = data.replace(b"data: ", b"data:", 1)
        return data.replace(b"\n", b"\r\n") if self.ends_lines_in_crlf else data


_SHARES = {"tags_reasoning": 0.4, "ignores_stream": 0.05, "finishes_with_output": 0.25, "names_reasoning_format": 0.6}
