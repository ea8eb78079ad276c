"""Takes text out of held frames, and puts in calls that the proxy wrote."""

from collections.abc import Iterable, Sequence

from streamward.wire.parts import Channel, Done, Finish, Fragment, Frame, Part, Reason, Text, Usage

#: Where a stretch of text starts and ends.
Span = tuple[int, int]


def answer_size(frame: Frame) -> int:
    """Count the characters of answer text in a frame."""
    return sum(len(part.text) for part in frame.parts if type(part) is Text and part.channel is Channel.ANSWER)


def with_text_only(frames: Iterable[Frame], spans: Sequence[Span]) -> list[Frame]:
    """Return the frames with only these stretches of their answer text, which are in order."""
    kept: list[Frame] = []
    waiting, at = list(reversed(spans)), 0
    for frame in frames:
        parts: list[Part] = []
        for part in frame.parts:
            if type(part) is not Text or part.channel is not Channel.ANSWER:
                parts.append(part)
                continue
            end = at + len(part.text)
            while waiting and waiting[-1][0] < end:
                start, stop = waiting.pop()
                if text := part.text[max(start - at, 0) : stop - at]:
                    parts.append(Text(text))
                if stop > end:
                    waiting.append((end, stop))
            at = end
        if not parts and frame.plain and kept and kept[-1].edited and frame.raw:
            continue  # the writer knows from the frame before that the text has changed
        kept.append(frame if parts == frame.parts else frame.edit(parts))
    return kept


def with_calls(frames: list[Frame], calls: Sequence[Fragment], keeps_finish: bool) -> list[Frame]:
    """Return the frames with these calls after all their output, and before whatever ends the reply."""
    finishing = [frame for frame in frames if Finish in map(type, frame.parts)]
    for frame in finishing[-1:]:  # some servers put a finish on every chunk
        for place, part in enumerate(frame.parts):
            if type(part) is Finish:
                inside, calls = (calls, ()) if frame.has_output else ((), calls)
                finish = part if keeps_finish else Finish(Reason.TOOL_CALLS)
                frame.edit([*frame.parts[:place], *inside, finish, *frame.parts[place + 1 :]])
    end = len(frames)
    while end and not frames[end - 1].has_output:
        end -= 1
    while end < len(frames) and not any(type(part) in (Finish, Usage, Done) for part in frames[end].parts):
        end += 1
    return [*frames[:end], *map(Frame.made, calls), *frames[end:]]
