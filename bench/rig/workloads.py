"""A workload, and the proxy CPU that it takes."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from time import monotonic

from rig.client import Client, together
from rig.jobs import chat_request, prompt_for
from rig.process import Process
from rig.texts import CHAT, events, prose, prose_tokens, whole
from streamward.demo.script import Burst, Reply, body, stream

#: Makes one request, and raises if the reply is wrong.
Errand = Callable[[Client], Awaitable[None]]
Shape = Callable[[Sequence[bytes]], Reply]
#: Takes a number of events.
Errands = Callable[[int, Shape], Sequence[Errand]]

VARIANTS = 16
PACE = 1 / 50
# Some proxies do their accounts after the reply.
_ACCOUNTS = 0.05


@dataclass(frozen=True)
class Workload:
    errands: Sequence[Errand]
    clients: int
    #: What the CPU of one request is divided by.
    units: int = 1
    #: Each client asks once, and they start spread over this time.
    spread: float | None = None
    #: Run first by every client and not counted, so that connections which have lapsed are open again.
    opening: Errand | None = None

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

        if opening := self.opening:
            await together(self.clients, lambda _: opening(client))
            await asyncio.sleep(_ACCOUNTS)
        before, deadline = process.cpu_seconds(), monotonic() + seconds
        await together(self.clients, work)
        await asyncio.sleep(_ACCOUNTS)
        return (process.cpu_seconds() - before) * 1e6 / (done * self.units)


def errand(
    request: bytes,
    text: str,
    path: str = "/chat/completions",
    headers: Mapping[str, str] | None = None,
    **expected: str,
) -> Errand:
    async def run(client: Client) -> None:
        (await client.ask(request, path, headers=headers)).expect(text, **expected)

    return run


def at_once(sent: Sequence[bytes]) -> Reply:
    return stream(Burst(sent))


def in_one_chunk(sent: Sequence[bytes]) -> Reply:
    """No provider frames its events so. A proxy that does not read them has next to nothing to do."""
    return stream(b"".join(sent))


def spaced(sent: Sequence[bytes]) -> Reply:
    """One event a write, as providers send them."""
    return stream(*[(event, PACE) for event in sent[:-2]], sent[-2:])


def burst(errands: Errands, _: float, shape: Shape = at_once) -> Workload:
    return Workload(errands(2000, shape), 1, 2000)


def paced(errands: Errands, seconds: float) -> Workload:
    count = round(2 * seconds / PACE)  # long enough for the cost of the request itself to count for little
    return Workload(errands(count, spaced), 100, count, 10 * PACE, streams(5, spaced)[0])


def streams(count: int, shape: Shape = at_once, prompt_bytes: int = 0) -> list[Errand]:
    """Different answers of `count` events. A large prompt is a conversation, at 2 KB a message."""
    roles = ["assistant", "user"] * (prompt_bytes // 4000)
    history = [{"role": role, "content": prose(1970, f"prompt {index}")} for index, role in enumerate(roles)]
    answers = [prose_tokens(count, seed) for seed in range(VARIANTS)]
    return [errand(chat_request(prompt_for(shape(whole(each))), history), "".join(each)) for each in answers]


def completions(count: int) -> list[Errand]:
    texts = ["".join(prose_tokens(count, seed)) for seed in range(VARIANTS)]
    return [errand(chat_request(prompt_for(body(CHAT.completion(text))), stream=False), text) for text in texts]


def agent_turns() -> list[Errand]:
    """30 tools and 200 KB of history. The reply has 150 events of reasoning, a sentence, and a call of 100 events."""
    properties = {name: {"type": "string", "description": prose(120, name)} for name in ("path", "content", "mode")}
    schema = {"type": "object", "properties": properties, "required": ["path", "content"]}
    tools = [
        {
            "type": "function",
            "function": {"name": f"tool_{number}", "description": prose(400, number), "parameters": schema},
        }
        for number in range(30)
    ]
    history = []
    for step in range(50):
        function = {"name": f"tool_{step % 30}", "arguments": json.dumps({"path": f"src/{step}.py", "content": ""})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        history.append({"role": "assistant", "content": prose(200, f"said {step}"), "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": call["id"], "content": prose(3600, f"result {step}")})

    def turn(seed: int) -> Errand:
        thought, text = prose(600, f"thought {seed}"), prose_tokens(20, seed)
        arguments = json.dumps({"path": "src/next.py", "content": prose(360, f"file {seed}")})
        sent = [CHAT.opening(), *CHAT.reasoning(thought), *events(text), *CHAT.call("tool_7", arguments)]
        request = chat_request(prompt_for(at_once([*sent, *CHAT.ending("tool_calls")])), history, tools=tools)
        return errand(request, "".join(text), reasoning=thought, arguments=arguments)

    return [turn(seed) for seed in range(VARIANTS)]
