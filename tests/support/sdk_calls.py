"""What a program written against the official SDK sees of a reply."""

import asyncio
import json
from dataclasses import dataclass, field

import openai
import pytest

from streamward.demo.script import ChatScript

chat = ChatScript()
HELLO = [{"role": "user", "content": "Hello"}]
QUESTION = {"model": "m", "messages": HELLO}
TOOLS = [{"type": "function", "function": {"name": "write", "parameters": {"type": "object"}}}]
# Heartbeats reset the SDK's own timeout, so a wait needs a limit in all.
PATIENCE = 15


def data(payload) -> bytes:
    return b"data: %b\n\n" % json.dumps(payload, ensure_ascii=False).encode()


@dataclass
class Heard:
    chunks: list = field(default_factory=list)
    error: openai.APIError | None = None

    @property
    def choices(self):
        return [choice for chunk in self.chunks for choice in chunk.choices]

    def joined(self, key):
        return "".join(getattr(choice.delta, key, None) or "" for choice in self.choices)

    @property
    def text(self):
        return self.joined("content")

    @property
    def reasoning(self):
        return self.joined("reasoning_content")

    @property
    def finishes(self):
        return [choice.finish_reason for choice in self.choices if choice.finish_reason]

    @property
    def fragments(self):
        return [fragment for choice in self.choices for fragment in choice.delta.tool_calls or []]

    @property
    def mark(self):
        return getattr(self.chunks[-1], "streamward", None)


async def listen(sdk, **fields) -> Heard:
    """Every chunk of a stream that ends well."""
    async with asyncio.timeout(PATIENCE):
        return Heard([chunk async for chunk in await sdk.chat.completions.create(**QUESTION | fields, stream=True)])


async def listen_to_failure(sdk, **fields) -> Heard:
    """Every chunk of a stream on which the SDK must raise, and what it raised."""
    heard = Heard()
    with pytest.raises(openai.APIError) as raised:
        async with asyncio.timeout(PATIENCE):
            async for chunk in await sdk.chat.completions.create(**QUESTION | fields, stream=True):
                heard.chunks.append(chunk)
    assert not isinstance(raised.value, openai.APIConnectionError), "the proxy hung, or dropped the connection"
    heard.error = raised.value
    return heard


async def accumulate(sdk, **fields):
    """The completion that the SDK's own helper builds from a stream."""
    async with asyncio.timeout(PATIENCE), sdk.chat.completions.stream(**QUESTION | fields) as stream:
        return await stream.get_final_completion()


async def complete(sdk, **fields):
    return await sdk.chat.completions.create(**QUESTION | fields)


def calls_of(completion):
    return [(call.function.name, call.function.arguments) for call in completion.choices[0].message.tool_calls or []]


def both(provider, spare, main=None, /, **other):
    """The `upstreams` of a config that fails over."""
    return {"main": {"url": provider.url} | (main or {}), "spare": {"url": spare.url} | other}


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)
