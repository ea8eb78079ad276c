"""Holds a long run of frames for about the size of its text. An event is some fifty times the token that it carries."""

import marshal
from collections.abc import Iterable, Iterator
from itertools import groupby

import zstandard

from streamward.wire.parts import Fragment, Frame, Text, is_piece, run_key_of, said_in, saying

#: What the objects of one frame take, beyond its bytes.
_FRAME_COST = 350
#: Frames stay as they came until they cost this much, so a short hold pays for no compression.
_BATCH = 40_000
#: A packed frame's text is copied each time that it grows, so it stops growing here.
_LONGEST_TEXT = 16_000
#: Small batches compress badly, so they are merged, each of them once.
_MERGED_AT_ONCE = 8


class _Packed(Frame):
    """A run whose events are kept compressed until they are asked for."""

    __slots__ = ("_batches", "_merged")

    def __init__(self, like: Text | Fragment) -> None:
        self._batches: list[bytes] = []
        self._merged = 0
        self.edit([saying(like, "")])
        self.edited = False

    @property
    def has_room(self) -> bool:
        return len(said_in(_piece_in(self))) < _LONGEST_TEXT

    def add(self, frames: list[Frame]) -> int:
        """Returns the bytes that this takes."""
        events: list[bytes] = []
        texts: list[str] = []
        for frame in frames:
            more = frame.members or ([frame.raw], [said_in(_piece_in(frame))])
            events += more[0]
            texts += more[1]
        before = sum(map(len, self._batches[self._merged :]))
        self._batches.append(_packed(events, texts))
        small = self._batches[self._merged :]
        if len(small) == _MERGED_AT_ONCE:
            small = self._batches[self._merged :] = [_packed(*_unpacked(small))]
            self._merged += 1
        text, part = "".join(texts), _piece_in(self)
        self.edit([saying(part, said_in(part) + text)])
        self.edited = False
        return sum(map(len, small)) - before + len(text)

    @property
    def members(self) -> tuple[list[bytes], list[str]]:  # type: ignore[override]
        return _unpacked(self._batches)

    @property
    def raw(self) -> bytes:  # type: ignore[override]
        return b"".join(self.members[0])


def _packed(events: list[bytes], texts: list[str]) -> bytes:
    # The copy frees the compressor's buffer, which is as large as its input.
    return bytes(memoryview(zstandard.compress(marshal.dumps((events, texts)), 1)))


def _unpacked(batches: list[bytes]) -> tuple[list[bytes], list[str]]:
    opened = [marshal.loads(zstandard.decompress(batch)) for batch in batches]
    return [event for events, _ in opened for event in events], [text for _, texts in opened for text in texts]


class FrameBuffer:
    """A list of held frames, in which consecutive pieces of one text or one call's arguments become one frame.

    So a frame that was put in may not be the object that comes out.
    """

    __slots__ = ("_frames", "_loose_from", "_loose_size", "size")

    def __init__(self, frames: Iterable[Frame] = ()) -> None:
        self._frames: list[Frame] = []
        self._loose_from = self._loose_size = 0
        #: About how many bytes of memory it takes.
        self.size = 0
        self.extend(frames)

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Frame]:
        return iter(self._frames)

    def __getitem__(self, position: int) -> Frame:
        return self._frames[position]

    def append(self, frame: Frame) -> None:
        self._frames.append(frame)
        cost = _cost(frame)
        self._loose_size += cost
        self.size += cost
        if self._loose_size > _BATCH:
            self._pack()

    def extend(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            self.append(frame)

    def drain(self) -> list[Frame]:
        """Returns all the frames, and empties the buffer."""
        frames, self._frames = self._frames, []
        self._loose_from = self._loose_size = self.size = 0
        return frames

    def _pack(self) -> None:
        frames, loose = self._frames, self._frames[self._loose_from :]
        del frames[self._loose_from :]
        for run_key, group in groupby(loose, lambda frame: None if type(frame) is _Packed else _run_key(frame)):
            run = list(group)
            last = frames[-1] if frames else None
            if isinstance(last, _Packed) and run_key and _run_key(last) == run_key and last.has_room:
                packed = last
            elif run_key and (len(run) > 1 or run[0].members):
                frames.append(packed := _Packed(_piece_in(run[0])))
            else:
                frames += run
                continue
            self.size += packed.add(run) - sum(map(_cost, run))
        self._loose_from, self._loose_size = len(frames), 0


def _cost(frame: Frame) -> int:
    if isinstance(frame, _Packed):
        return _FRAME_COST + sum(map(len, frame._batches)) + len(said_in(_piece_in(frame)))
    return _FRAME_COST + len(frame.raw) * (3 if frame.members else 1)


def _piece_in(frame: Frame) -> Text | Fragment:
    part = frame.parts[0]
    assert isinstance(part, Text | Fragment)
    return part


def _run_key(frame: Frame) -> object:
    """Returns a key that is equal for frames which differ only in their text, or None if this one says more."""
    if frame.edited or len(frame.parts) != 1 or not is_piece(part := frame.parts[0]):
        return None
    return run_key_of(part) if type(frame) is _Packed or frame.raw else None
