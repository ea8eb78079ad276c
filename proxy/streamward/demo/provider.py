"""A provider on loopback that replies as it is told, and keeps what it was sent."""

import asyncio
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from aiohttp import web

from streamward.demo.script import HANG, RESET, Burst, ChatScript, Reply, body
from streamward.guards.tool_calls.lifter import QUESTION_END
from streamward.turn.resume.proof import is_proof_request
from streamward.wire.jsonio import loads


@dataclass
class Received:
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes
    at: float = field(default_factory=monotonic)
    #: Set when the reply has ended, or its connection has closed.
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    bytes_sent: int = 0

    @property
    def json(self) -> Any:
        return loads(self.body)


Script = Reply | Callable[[Received], Reply]


def answer_to_proof(path: str, honours_prefill: bool) -> Reply:
    return _short_answer(path, ", 8, 9," if honours_prefill else "1, 2, 3", is_cut=True)


def is_call_question(request: bytes) -> bool:
    """Whether the proxy is asking the model if it meant a call that it wrote as text."""
    return QUESTION_END.encode() in request


def answer_to_question(path: str, answer: str) -> Reply:
    return _short_answer(path, answer, is_cut=False)


def _short_answer(path: str, text: str, is_cut: bool) -> Reply:
    message = {"id": "msg_side", "type": "message", "role": "assistant"}
    if "/api/chat" in path or "/api/generate" in path:
        said = {"response": text} if "generate" in path else {"message": {"role": "assistant", "content": text}}
        return body(said | {"done": True, "done_reason": "length" if is_cut else "stop"})
    if "enerateContent" in path:
        content = {"role": "model", "parts": [{"text": text}]}
        return body({"candidates": [{"content": content, "finishReason": "MAX_TOKENS" if is_cut else "STOP"}]})
    if "/messages" in path or "Predict" in path:
        reason = "max_tokens" if is_cut else "end_turn"
        return body(message | {"content": [{"type": "text", "text": text}], "stop_reason": reason})
    if "/responses" in path:
        output = [message | {"content": [{"type": "output_text", "text": text}]}]
        return body({"id": "resp_side", "object": "response", "status": "completed", "output": output})
    return body(ChatScript().completion(text, "length" if is_cut else "stop"))


class Provider:
    """An async context manager. Each request takes the next of the replies given to `play`; the last one stays.

    The proxy's proof request takes no reply and is not kept: `honours_prefill` decides its answer. Nor does its
    question about a call in the text, which gets `meant_call`, unless that is None.
    """

    honours_prefill = False
    meant_call: str | None = "YES"

    def __init__(self, *replies: Script, tls: ssl.SSLContext | None = None, port: int = 0, keep: bool = True) -> None:
        self._replies = list(replies)
        self._tls, self.port, self._keep = tls, port, keep
        self.requests: list[Received] = []
        #: How many questions about a call it has answered since `play`.
        self.questions = 0

    @property
    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/v1"

    def play(self, *replies: Script) -> None:
        self._replies, self.requests, self.questions = list(replies), [], 0

    async def __aenter__(self) -> "Provider":
        server = web.Server(self._handle, handler_cancellation=True, access_log=None, auto_decompress=False)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls, backlog=4096).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        received = Received(request.method, request.raw_path, request.headers, await request.content.read())
        script: Script
        if is_proof_request(received.body):
            script = answer_to_proof(received.path, self.honours_prefill)
        elif self.meant_call and is_call_question(received.body):
            self.questions += 1
            script = answer_to_question(received.path, self.meant_call)
        else:
            self.requests += [received] if self._keep else []
            script = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        reply = script(received) if callable(script) else script
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        try:
            if reply.delay:
                await asyncio.sleep(reply.delay)
            await response.prepare(request)
            for step in reply.steps:
                if isinstance(step, bytes):
                    await response.write(step)
                    received.bytes_sent += len(step)
                elif isinstance(step, Burst):
                    if request.transport:
                        request.transport.write(step.framed)
                elif step is HANG:
                    await asyncio.Future()
                elif step is RESET:
                    if request.transport:
                        request.transport.close()
                    break
                else:
                    await asyncio.sleep(step)
        except ConnectionError:
            pass
        finally:
            received.ended.set()
        return response
