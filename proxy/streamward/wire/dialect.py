"""What a dialect provides: it reads requests and events into the vocabulary, and writes changed ones back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

from streamward.wire import sse
from streamward.wire.failure import ErrorClass, Failure, told_in_bytes
from streamward.wire.jsonio import Json, as_dict, as_dicts, as_str, dumps, loads
from streamward.wire.parts import Channel, Done, Frame, Part, run_of

#: What a provider wants done with reasoning that the client sends back.
History = Literal["keep", "drop", "rename", "inline", "require"]

#: Text that the proxy turns into a stream goes in deltas of this many characters: some clients limit a line.
DELTA_SIZE = 2000
#: The key in `stream_options` with which a client asks for usage in every event.
RUNNING_USAGE = "continuous_usage_stats"
_ATTACHMENT = re.compile(rb"[A-Za-z0-9+/]{100}")
_ATTACHMENT_SIZE = 4000
_NOT_OF_THE_ERROR = ("error", "choices", "sequence_number")


@dataclass(frozen=True, slots=True)
class Continuation:
    """Asks for the rest of a cut answer."""

    partial: str
    #: What to tell the model. None for a prefill, where the provider simply carries on.
    instruction: str | None
    max_tokens: int | None
    request_fields: Json
    message_fields: Json

    def appended_to(self, messages: list[Any]) -> list[Any]:
        messages, partial = list(messages), self.partial
        last = as_dict(messages[-1]) if messages else {}
        only_text = all("text" in part for part in as_dicts(last.get("content"))) and not last.get("tool_calls")
        if last.get("role") == "assistant" and only_text:  # the client's own prefill
            partial = text_of(messages.pop().get("content")) + partial
        messages.append({"role": "assistant", "content": partial, **self.message_fields})
        return [*messages, {"role": "user", "content": self.instruction}] if self.instruction else messages


class Request(ABC):
    """A client's request, and what the core needs to know of it."""

    model: str
    streamed: bool
    has_tools: bool
    max_tokens: int | None
    choices = 1
    #: The client asked for a usage event after the finish.
    awaits_usage = False
    #: The client asked for a running count in every event.
    wants_running_usage = False
    #: A finish of `stop` after tool calls is right for this request.
    stops_after_calls = False

    def __init__(self, body: bytes, data: Json) -> None:
        self.body = body
        self.data = data
        self.model = as_str(data.get("model"))
        self.streamed = bool(data.get("stream"))
        self.has_tools = bool(data.get("tools") or data.get("functions"))

    @cached_property
    def prompt_tokens(self) -> int:
        """A rough count, from the size. An image costs far fewer tokens than its base64 would."""
        body, size = self.body, len(self.body)
        at = body.find(b"base64") if size > _ATTACHMENT_SIZE else -1
        while at >= 0:
            found = _ATTACHMENT.search(body, at, at + 300)
            end = body.find(b'"', found.start()) if found else -1
            size -= max(end - at - _ATTACHMENT_SIZE, 0)
            at = body.find(b"base64", max(end, at + 1))
        return size // 4

    @property
    def thinking_off(self) -> bool:
        data = self.data
        switches = as_dict(data.get("chat_template_kwargs")) | data
        reasoning = as_dict(data.get("reasoning"))
        return (
            any(switches.get(key) is False for key in ("enable_thinking", "thinking", "think"))
            or as_dict(data.get("thinking")).get("type") == "disabled"
            or "none" in (data.get("reasoning_effort"), reasoning.get("effort"))
            or reasoning.get("enabled") is False
            or data.get("reasoning_format") in ("hidden", "parsed")  # Groq
            or "/no_think" in self.last_human_text()
        )

    @property
    def asks_for_reasoning(self) -> bool:
        asked = any(self.data.get(key) for key in ("reasoning_effort", "reasoning", "thinking", "enable_thinking"))
        return asked and not self.thinking_off

    @property
    def repeatable(self) -> bool:
        """False if sending it twice could do something twice, or store two answers."""
        return True

    def takes_prefill(self, with_fields: bool) -> bool:
        """Whether it can end in an assistant message. `with_fields`: the provider needs fields of its own for that."""
        return True

    def references(self) -> Iterator[str]:
        """Ids and sealed content that only the upstream which made them can read. Blank ones do not count."""
        return iter(())

    @property
    @abstractmethod
    def joinable(self) -> bool:
        """Whether the answers of two attempts can be made one."""

    @property
    @abstractmethod
    def structured(self) -> bool:
        """Whether the answer must fit a schema or grammar, which a continuation would start anew."""

    @abstractmethod
    def spoken(self) -> Iterator[tuple[str, str]]:
        """The role and text of each message of the prompt."""

    @abstractmethod
    def with_history(self, data: Json, history: History) -> Json:
        """`data` with past reasoning as the provider takes it; the same object if there is nothing to change."""

    @abstractmethod
    def continued(self, data: Json, continuation: Continuation) -> Json: ...

    def instructions(self) -> str:
        return "\n".join(text for role, text in self.spoken() if role in ("system", "developer", "user"))

    def last_human_text(self) -> str:
        return next((text for role, text in reversed(list(self.spoken())) if role == "user" and text), "")

    def reworded(
        self,
        model: str | None,
        history: History,
        continuation: Continuation | None = None,
        *,
        unstreamed: bool = False,
        without_option: str | None = None,
    ) -> bytes:
        """The body for one attempt: the client's own bytes, unless something must differ."""
        data = self.with_history(self.data, history)
        if model and model != self.model:
            data = data | {"model": model}
        if continuation:
            data = self.continued(data, continuation)
        if without_option:
            options = as_dict(data.get("stream_options"))
            data = data | {"stream_options": {key: options[key] for key in options if key != without_option}}
        if unstreamed:
            data = {key: value for key, value in data.items() if key not in ("stream", "stream_options")}
        return self.body if data is self.data else dumps(data)


def as_tagged(reasoning: str) -> str:
    return f"<think>\n{reasoning}</think>\n\n"


def text_of(content: object) -> str:
    """A message's content, which every dialect allows as a string or as a list of typed parts."""
    return content if isinstance(content, str) else "".join(as_str(part.get("text")) for part in as_dicts(content))


def pieces(text: str) -> list[str]:
    return [text[start : start + DELTA_SIZE] for start in range(0, len(text), DELTA_SIZE)]


class Reader(ABC):
    """Reads the events of one attempt."""

    #: The channel of the text that `plain_text` last returned.
    channel = Channel.ANSWER
    #: It has made up events that the provider left out.
    filled_gaps = False
    #: The first text that was no event at all: perhaps an error in plain words, or a web page.
    stray_text = b""

    def __init__(self) -> None:
        #: What a later request might give as one of its `references`.
        self.keepsakes: list[str] = []
        self._data: Json | None = None

    @property
    def is_mid_block(self) -> bool:
        """An end marker now would be a gateway's, added to a stream that was cut."""
        return False

    @property
    def is_at_work(self) -> bool:
        """The provider is reasoning or running a tool of its own, where a long silence is normal."""
        return False

    def frames(self, event: bytes, data: Json) -> list[Frame]:
        return [Frame(event, self.parts(data))]

    @abstractmethod
    def plain_text(self, data: Any) -> str | None:
        """The text, if the event is a non-empty delta and means nothing else. It may raise on an odd shape."""

    @abstractmethod
    def parts(self, data: Json) -> list[Part]: ...

    def text_in(self, payload: bytes) -> str | None:
        """`plain_text` of an event's JSON, which is kept for whoever reads the event otherwise."""
        self._data = None
        try:
            self._data = data = loads(payload)
            return self.plain_text(data)
        except (ValueError, LookupError, TypeError, AttributeError):
            return None

    def read(self, events: list[bytes]) -> list[Frame]:
        frames: list[Frame] = []
        run: list[bytes] = []
        texts: list[str] = []
        channel = self.channel
        for event in events:
            name, stray, payload = "", b"", sse.usual_data(event)
            if not payload:
                name, payload, stray, event = sse.fields(event)
            text = self.text_in(payload) if payload[:1] == b"{" else None
            if stray or name == "error":
                text = None
            if run and (text is None or self.channel is not channel):
                frames.append(run_of(run, texts, channel))
                run, texts = [], []
            if text is None:
                frames.extend(self._other(event, name, payload, stray))
            else:
                channel = self.channel
                run.append(event)
                texts.append(text)
        if run:
            frames.append(run_of(run, texts, channel))
        return frames

    def _other(self, event: bytes, name: str, payload: bytes, stray: bytes) -> list[Frame]:
        frames: list[Frame] = []
        done = payload.startswith(b"[DONE]")
        data, self._data = self._data if payload[:1] == b"{" else None, None
        if name == "error" and not (done and not stray):
            return [Frame(b"", [told_in_bytes(stray or payload)])]
        if data is not None:
            frames += self.frames(event, data)
        elif not payload:
            frames.append(Frame(event, []))
        elif not done:
            frames.append(Frame(b"", _unreadable(payload)))
        if stray[:1] in (b"{", b"["):
            frames.append(Frame(b"", [_stray_failure(stray)]))
        self.stray_text = self.stray_text or stray
        if done:
            frames.append(Frame(event, [cut_short() if self.is_mid_block else Done()]))
        return frames


def cut_short() -> Failure:
    return Failure("The provider ended the stream before the reply was whole.", ErrorClass.TRANSPORT)


def _unreadable(payload: bytes) -> list[Part]:
    try:
        loads(payload)
    except ValueError:
        return [Failure("The provider sent an event that is not valid JSON.", ErrorClass.CORRUPT_STREAM)]
    return []  # `null` and its like carry nothing


def _stray_failure(stray: bytes) -> Failure:
    failure = told_in_bytes(stray)
    if b'"error"' in stray or failure.status:
        return failure
    return Failure("The provider sent JSON outside any event.", ErrorClass.CORRUPT_STREAM)


def data_of(event: bytes) -> Json:
    """The JSON object in an event that has been read before; empty for a comment or an end marker."""
    payload = sse.usual_data(event) or sse.fields(event).data
    return loads(payload) if payload[:1] == b"{" else {}


def with_mark(written: bytes, mark: Json | None) -> bytes:
    """The events, with the `streamward` object on the last that holds JSON."""
    events = sse.EventSplitter().feed(written) if mark else []
    for position in reversed(range(len(events))):
        if data := data_of(events[position]):
            events[position] = sse.encode(data | {"streamward": mark}, sse.fields(events[position]).name)
            return b"".join(events)
    return written


def openai_error(failure: Failure) -> Json:
    """An `error` object with a string `message` and no `choices`: the only shape that every client raises on."""
    own = {key: value for key, value in (failure.error or {}).items() if key not in _NOT_OF_THE_ERROR}
    defaults = {"message": "", "type": "upstream_error", "param": None, "code": failure.kind.value}
    return {"error": defaults | own | {"message": failure.message}}


class Writer(ABC):
    """Writes one turn to the client, as one message however many attempts it took."""

    #: Seconds for which the opening events may be kept back. After that the client needs them for its heartbeats.
    opening_patience = float("inf")
    #: Even events that no guard edited are now written anew.
    rewriting = False

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def write(self, frames: list[Frame]) -> bytes: ...

    @abstractmethod
    def end(self, frames: list[Frame], mark: Json | None) -> bytes:
        """The last frames of a whole reply."""

    @abstractmethod
    def fail(self, failure: Failure, mark: Json | None) -> bytes:
        """An error in the one shape that every client raises on."""

    @abstractmethod
    def heartbeat(self, opening: list[Frame]) -> bytes:
        """An event that means nothing. `opening` is what has come but not been sent."""

    @abstractmethod
    def rejoin(self) -> None:
        """What follows comes from another attempt."""


class Dialect(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    #: Paths under it that take a request of the same shape, but generate no answer to guard.
    side_paths: ClassVar[tuple[str, ...]] = ()
    #: A second attempt's reasoning can stand apart from the first's.
    has_blocks: ClassVar[bool] = True

    @abstractmethod
    def request(self, body: bytes, data: Json) -> Request | None:
        """None if the body is not this dialect's, or is one that must not be guarded."""

    @abstractmethod
    def reader(self) -> Reader: ...

    @abstractmethod
    def writer(self, request: Request) -> Writer: ...

    @abstractmethod
    def explode(self, reply: Json, request: Request) -> list[bytes] | None:
        """A non-streamed reply as the events that would have streamed it. None if it is not this dialect's."""

    @abstractmethod
    def fold(self, events: list[Json]) -> Json:
        """The reverse of `explode`."""

    def error_body(self, failure: Failure) -> Json:
        return openai_error(failure)

    def status_of(self, failure: Failure) -> int:
        return failure.http_status

    def refusal_body(self, status: int, code: str, message: str) -> Json:
        """An error of the proxy's own, about a request that it did not send on."""
        error = {"type": "invalid_request_error" if status < 500 else "server_error", "code": code}
        return self.error_body(Failure(message, ErrorClass.BAD_REQUEST, status, error))
