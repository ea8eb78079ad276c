"""Requests and events for simulated turns in Responses and Messages."""

from streamward.wire import sse
from streamward.wire.messages import MESSAGES
from streamward.wire.responses import RESPONSES
from support.tellers import TELLERS, Said

SAID = Said("Salt lowers the freezing point of water, so the ice on the road melts.", "Think of freezing points.")
responses, messages = TELLERS["responses"], TELLERS["messages"]


def in_responses(**fields):
    return {"dialect": RESPONSES, "request": {"model": "m", "input": "Why?", "stream": True} | fields}


def in_messages(*history, **fields):
    said = [{"role": "user", "content": "Why?"}, *history]
    return {
        "dialect": MESSAGES,
        "request": {"model": "m", "messages": said, "max_tokens": 999, "stream": True} | fields,
    }


def event(kind, **fields):
    return sse.encode({"type": kind, **fields}, kind)
