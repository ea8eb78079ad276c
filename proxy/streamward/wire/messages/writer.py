"""Frames, written as Messages events."""

from streamward.wire import sse
from streamward.wire.blocks import Block, BlockWriter, Kind, Role
from streamward.wire.dialect import pieces
from streamward.wire.failure import Failure
from streamward.wire.jsonio import Json, as_dict, as_int, as_str
from streamward.wire.messages import bodies
from streamward.wire.messages.reader import STOP_REASONS
from streamward.wire.messages.request import ABANDONED_SIGNATURE, LIFTED_SIGNATURE
from streamward.wire.messages.usage import counts_of, usage_in
from streamward.wire.parts import Finish, Fragment, Frame, Opening, Reason, Text, Usage
from streamward.wire.request import Request
from streamward.wire.seal import OWN_MARK
from streamward.wire.writer import mark_field

_ROLES = {
    "message_start": Role.OPENING,
    "content_block_start": Role.START,
    "content_block_delta": Role.INSIDE,
    "content_block_stop": Role.END,
    "message_delta": Role.ENDING,
}
_STOP = sse.encode({"type": "message_stop"}, "message_stop")
_PING = sse.encode({"type": "ping"}, "ping")
# Claude Code gives up after ten minutes of pings alone. Its SDK passes on an event of this name, and it ignores the
# type. Other clients that borrow its user agent fail on it, so it is sent only as the ten minutes run out.
_SIGN_OF_LIFE = sse.encode({"type": "keep_alive"}, "message_delta")
_NEAR_THE_WATCHDOG = 540.0
_WORDS = {reason: word for word, reason in STOP_REASONS.items()}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def error_body(failure: Failure) -> Json:
    own = {key: value for key, value in (failure.error or {"code": failure.kind.value}).items() if key != "error"}
    if not as_str(own.get("type")).endswith(("_error", "request_too_large")):
        status = failure.http_status
        own["type"] = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": own | {"message": failure.message}}


class MessagesWriter(BlockWriter):
    framing = sse.SSE
    overlaps = False
    outline, bounds, fold = staticmethod(bodies.outline), staticmethod(bodies.bounds), staticmethod(bodies.fold)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._opened = False
        self._signed: set[Block] = set()
        self._id = ""

    @property
    def shown_id(self) -> str:
        self.catch_up()
        return self._id

    def place(self, event: Json) -> tuple[Role, int]:
        return _ROLES.get(as_str(event.get("type")), Role.FREE), as_int(event.get("index")) or 0

    def kind_of(self, start: Json) -> Kind:
        kind = as_str(as_dict(start.get("content_block")).get("type"))
        return {"text": Kind.ANSWER, "thinking": Kind.REASONING}.get(kind, Kind.OTHER)

    def write_opening(self, event: Json) -> None:
        if self._opened:
            return
        self._opened, self._id = True, as_str(as_dict(event.get("message")).get("id"))
        self.emit(event or _message_start("", self.request.model))

    def opening_event(self, opening: Opening) -> Json:
        return _message_start(f"msg_{OWN_MARK}_{opening.id}", opening.model)

    def write_seal(self, block: Block, seal: str) -> None:
        self.emit(_delta(block, {"type": "signature_delta", "signature": seal}))

    def write_start(self, block: Block) -> None:
        content = as_dict(block.start.get("content_block"))
        if block.kind is Kind.ANSWER:
            content = content | {"type": "text", "text": ""}
        elif block.kind is not Kind.OTHER:
            content = {"signature": ""} | content | {"type": "thinking", "thinking": ""}
        if content.get("signature"):
            self._signed.add(block)
        self.emit(block.start | {"type": "content_block_start", "index": block.index, "content_block": content})

    def write_text(self, block: Block, text: Text, event: Json) -> None:
        key = "text" if block.kind is Kind.ANSWER else "thinking"
        rest = event if event.get("type") == "content_block_delta" else {}
        given = as_dict(rest.get("delta"))
        kept = given if given.get("type") == f"{key}_delta" else {}
        self.emit(rest | _delta(block, kept | {"type": f"{key}_delta", key: text.text}))

    def write_inside(self, block: Block, event: Json, fragment: Fragment | None) -> None:
        delta = as_dict(event.get("delta"))
        if delta.get("type") in ("text_delta", "thinking_delta"):
            return
        if delta.get("signature"):
            self._signed.add(block)
        if fragment:
            delta = delta | {"partial_json": fragment.arguments}
        self.emit(event | {"index": block.index, "delta": delta})

    def write_end(self, block: Block, event: Json) -> None:
        if block.kind is Kind.LIFTED or (block.kind is Kind.REASONING and block.stale and block not in self._signed):
            signature = LIFTED_SIGNATURE if block.kind is Kind.LIFTED else ABANDONED_SIGNATURE
            self.emit(_delta(block, {"type": "signature_delta", "signature": signature}))
        self.emit(event | {"type": "content_block_stop", "index": block.index})
        if event.get("incomplete") is True and block is self.blocks[-1]:  # the client drops it too
            self.blocks.pop()

    def call_events(self, call: Fragment, start: Json) -> list[Json]:
        named = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(call.arguments)]
        inside = [{"type": "content_block_delta", "delta": delta} for delta in deltas]
        return [{"content_block": as_dict(start.get("content_block")) | named}, *inside, {}]

    def write_ending(self, event: Json, finish: Finish | None, usage: Usage | None) -> None:
        delta = {"stop_reason": None, "stop_sequence": None} | as_dict(event.get("delta"))
        if finish:
            delta["stop_reason"] = finish.word or _WORDS.get(finish.reason, _WORDS[Reason.STOP])
        if finish and finish.stop:
            delta |= {"stop_reason": "stop_sequence", "stop_sequence": finish.stop}
        counts = as_dict(event.get("usage"))
        if usage and usage != usage_in(counts):  # the event's counts are of the proxy's request, not the client's
            counts = {key: value for key, value in counts.items() if "tokens" not in key and key != "cache_creation"}
            counts |= counts_of(usage) if usage.prompt else {}
        counts = counts | {"output_tokens": (usage.output if usage else None) or 0}
        if usage and not event:
            counts = counts_of(usage)
        self.emit(event | {"type": "message_delta", "delta": delta, "usage": counts})

    def last_event(self, done: Frame | None) -> bytes:
        return done.raw if done and b"message_stop" in done.raw else _STOP

    def fail(self, failure: Failure, mark: Json | None) -> bytes:
        return sse.encode(error_body(failure) | mark_field(mark), "error")

    def heartbeat(self, opening: list[Frame], silence: float = 0) -> bytes:
        is_claude_code = self.request.headers.get("user-agent", "").startswith("claude-cli/")
        return _PING + _SIGN_OF_LIFE if is_claude_code and silence >= _NEAR_THE_WATCHDOG and self.shown_id else _PING


def _message_start(id: str, model: str) -> Json:
    message = {"id": id, "type": "message", "role": "assistant", "model": model, "content": []}
    ending = {"stop_reason": None, "stop_sequence": None, "usage": {"input_tokens": 0, "output_tokens": 0}}
    return {"type": "message_start", "message": message | ending}


def _delta(block: Block, delta: Json) -> Json:
    return {"type": "content_block_delta", "index": block.index, "delta": delta}
