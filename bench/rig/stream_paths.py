"""Streams that take other ways through the proxy than a plain Chat Completions answer does."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rig.client import Client
from rig.jobs import chat_request, prompt_for
from rig.model import Model
from rig.proxies import MODEL
from rig.texts import prose
from rig.workloads import VARIANTS, Errand, Shape, errand
from streamward.demo.provider import Received
from streamward.demo.script import Reply, stream
from streamward.wire.jsonio import dumps
from support.native import GEMINI, OLLAMA, Form
from support.tellers import TELLERS, Said

_CHAT = TELLERS["chat"]
_turn_keys = itertools.count()


@dataclass(frozen=True)
class StreamPath:
    title: str
    #: Takes the text that the events are to carry.
    make: Callable[[str, Shape], Errand]
    setup: str = "plain"

    def errands(self, count: int, shape: Shape) -> list[Errand]:
        return [self.make(prose(count * Said.size, seed), shape) for seed in range(VARIANTS)]


def _answer(dialect: str, text: str, shape: Shape) -> Errand:
    teller = TELLERS[dialect]
    prompt = prompt_for(shape(teller.events(Said(text))))
    if dialect == "responses":
        return errand(dumps({"model": MODEL, "input": prompt, "stream": True}), text, teller.path)
    return errand(chat_request(prompt, max_tokens=8192), text, teller.path)


def _native(form: Form, text: str, shape: Shape) -> Errand:
    request = form.request(prompt_for(shape(form.events(Said(text)))))
    return errand(dumps(request), text, form.path.removeprefix("/v1beta"))


def _reasoning(text: str, shape: Shape) -> Errand:
    return errand(chat_request(prompt_for(shape(_CHAT.events(Said("Yes.", text))))), "Yes.", reasoning=text)


def _thinking(text: str, shape: Shape) -> Errand:
    sent = _CHAT.events(Said(f"<think>{text}</think>Yes."))
    return errand(chat_request(prompt_for(shape(sent))), "Yes.", reasoning=text)


def _calling(text: str, shape: Shape) -> Errand:
    arguments = json.dumps({"content": text})
    sent = _CHAT.events(Said(calls=(("write_file", arguments),)))
    return errand(chat_request(prompt_for(shape(sent))), "", arguments=arguments)


def _resumed(text: str, shape: Shape) -> Errand:
    cut, replies = stream(b"".join(_CHAT.events(Said(text))[:15])), dict[str, Reply]()

    def reply(received: Received) -> Reply:
        if len(received.json["messages"]) == 1:
            return cut
        if (said := Model(text).says(received.json)) not in replies:
            replies[said] = shape(_CHAT.events(Said(said, id="two")))
        return replies[said]

    return errand(chat_request(prompt_for(reply)), text)


def _kept(text: str, shape: Shape) -> Errand:
    request = chat_request(prompt_for(shape(_CHAT.events(Said(text)))))

    async def run(client: Client) -> None:
        await errand(request, text, headers={"X-Streamward-Turn": f"turn-{next(_turn_keys)}"})(client)

    return run


_chat = partial(_answer, "chat")

STREAM_PATHS = {
    "chat": StreamPath("Chat Completions", _chat),
    "responses": StreamPath("Responses", partial(_answer, "responses")),
    "messages": StreamPath("Messages", partial(_answer, "messages")),
    "ollama": StreamPath("Ollama", partial(_native, OLLAMA)),
    "gemini": StreamPath("Gemini", partial(_native, GEMINI)),
    "reasoning": StreamPath("native reasoning", _reasoning),
    "think": StreamPath("inside think tags", _thinking),
    "call": StreamPath("a long tool call", _calling),
    "resumed": StreamPath("after a resume", _resumed),
    "kept": StreamPath("kept for a client to come back", _kept),
    "observe": StreamPath("`mode: observe`", _chat, "observe"),
    "tls": StreamPath("TLS upstream", _chat, "tls"),
    "intercept": StreamPath("intercepted, TLS on both legs", _chat, "intercept"),
}
