"""A workload, and the proxy CPU that it takes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from time import monotonic

from rig.client import Client, together
from rig.jobs import chat_request, prompt_for
from rig.process import Process
from rig.texts import CHAT, events, prose, prose_tokens
from streamward.demo.script import Reply, body, stream

#: Makes one request, and raises if the reply is wrong.
Errand = Callable[[Client], Awaitable[None]]

VARIANTS = 16
PACE = 1 / 50


@dataclass(frozen=True)
class Workload:
    errands: Sequence[Errand]
    clients: int
    #: What the CPU of one request is divided by.
    units: int = 1
    #: Each client asks once, and they start spread over this time.
    spread: float | None = None

    async def cpu_microseconds(self, client: Client, process: Process, seconds: float) -> float:
        done = 0

        async def work(number: int) -> None:
            nonlocal done
            await asyncio.sleep((self.spread or 0) * number / self.clients)
            while True:
                await self.errands[number % len(self.errands)](client)
                done, number = done + 1, number + 1
                if self.spread or monotonic() > deadline:
                    return

        before, deadline = process.cpu_seconds(), monotonic() + seconds
        await together(self.clients, work)
        await asyncio.sleep(0.05)  # some proxies do their accounts after the reply
        return (process.cpu_seconds() - before) * 1e6 / (done * self.units)


def errand(request: bytes, text: str, path: str = "/chat/completions", **expected: str) -> Errand:
    async def run(client: Client) -> None:
        (await client.ask(request, path)).expect(text, **expected)

    return run


def at_once(middle: Sequence[bytes], finish: str = "stop") -> Reply:
    return stream(b"".join([CHAT.opening(), *middle, *CHAT.ending(finish)]))


def spaced(middle: Sequence[bytes], pause: float = PACE) -> Reply:
    return stream(CHAT.opening(), *[(event, pause) for event in middle], CHAT.ending())


def streams(count: int, shape: Callable[[Sequence[bytes]], Reply] = at_once, prompt_bytes: int = 0) -> list[Errand]:
    """Different answers of `count` events. A large prompt is a conversation, at 2 KB a message."""
    roles = ["assistant", "user"] * (prompt_bytes // 4000)
    history = [{"role": role, "content": prose(1970, f"prompt {index}")} for index, role in enumerate(roles)]
    answers = [prose_tokens(count, seed) for seed in range(VARIANTS)]
    return [errand(chat_request(prompt_for(shape(events(each))), history), "".join(each)) for each in answers]


def completions(count: int) -> list[Errand]:
    texts = ["".join(prose_tokens(count, seed)) for seed in range(VARIANTS)]
    return [errand(chat_request(prompt_for(body(CHAT.completion(text))), stream=False), text) for text in texts]
