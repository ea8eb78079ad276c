"""Many turns, each with its own answer, faults and kind of client, and each checked."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field
from random import Random

from rig import jobs
from rig.client import Client, Heard, together
from rig.faults import BEFORE_OUTPUT, MID_ANSWER, healthy, rate_limited
from rig.model import Model
from rig.texts import events, prose, tokens, whole
from streamward.demo.provider import Received
from streamward.demo.script import Reply, Step

EXACT, FAILED, LEFT = "exact", "a prefix and an error", "left"
_FAULTS = [*BEFORE_OUTPUT.values(), *MID_ANSWER.values(), *MID_ANSWER.values(), lambda *_: rate_limited()]
#: A slow client's, after its first reads. The first is longer than the proxy's idle timeout.
_PAUSES = (1.5, *[0.05] * 10)


@dataclass
class Crowd:
    client: Client
    outcomes: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)
    _replies: list[asyncio.Event] = field(default_factory=list)

    @property
    def open_replies(self) -> int:
        """Those that the provider is still sending."""
        return sum(not ended.is_set() for ended in self._replies)

    async def turns(self, numbers: range, clients: int) -> None:
        waiting = iter(numbers)

        async def work(_: int) -> None:
            for number in waiting:
                await self._turn(number)

        await together(clients, work)

    async def streams(self, count: int, may_fail: bool = False) -> int:
        """Slow streams, and the most that were open at once.

        They start together and go on until all have begun, unless they may fail: then they arrive one by one.
        """
        unstarted, now_open, most_open = count, 0, 0

        async def work(number: int) -> None:
            nonlocal unstarted, now_open
            answer, started = f"Stream {number}. {prose(200, number)}", False
            sent = whole(tokens(answer))
            await asyncio.sleep(number / 100 if may_fail else 0)

            def steps() -> Iterator[Step]:
                yield from sent[:3]
                while unstarted and not may_fail:
                    yield 0.5
                for event in sent[3:]:
                    yield from (0.05, event)

            def reply(received: Received) -> Reply:
                self._replies.append(received.ended)
                return Reply(steps())

            async def on_read(heard: Heard) -> None:
                nonlocal started, unstarted, now_open, most_open
                if heard.pieces and not started:
                    started, unstarted, now_open = True, unstarted - 1, now_open + 1
                    most_open = max(most_open, now_open)

            with jobs.passing_prompt_for(reply) as prompt:
                asking = self.client.ask(jobs.chat_request(prompt), after_read=on_read)
                await self._judge(f"stream {number}", asking, answer, may_fail)
            unstarted, now_open = unstarted - (not started), now_open - started

        await together(count, work)
        return most_open

    async def _turn(self, number: int) -> None:
        """Everything about a turn follows from its number, so one that fails can be run again alone."""
        random = Random(number)
        leaves, is_slow = random.random() < 0.04, random.random() < 0.02
        # The long answers come to 7 MB of events, more than the sockets on the way can hold.
        size = 100_000 if is_slow and random.random() < 0.05 else random.randint(20, 400)
        answer = f"Turn {number}. {prose(size, number)}"
        model = Model(answer, obeys=random.random() < 0.9)
        faults = random.choices(_FAULTS, k=random.choice((1, 1, 1, 2, 3, 6))) if random.random() < 0.2 else []
        may_fail, reads, patience = bool(faults), 0, random.uniform(0, 0.3)

        def reply(received: Received) -> Reply:
            self._replies.append(received.ended)
            sent = events(tokens(model.says(received.json)))
            cut = random.randrange(len(sent)) if sent else 0
            return (faults.pop() if faults and sent else healthy)(sent[:cut], sent[cut:])

        async def dawdle(_: Heard) -> None:
            nonlocal reads
            reads += 1
            await asyncio.sleep(_PAUSES[reads - 1] if reads <= len(_PAUSES) else 0)

        with jobs.passing_prompt_for(reply) as prompt:
            request = jobs.chat_request(prompt, model=random.choice(("prefills", "is-asked")))
            asking = self.client.ask(request, after_read=dawdle if is_slow else None)
            try:
                async with asyncio.timeout(patience if leaves else None):
                    await self._judge(f"turn {number}", asking, answer, may_fail)
            except TimeoutError:
                self.outcomes[LEFT] += 1

    async def _judge(self, name: str, asking: Awaitable[Heard], answer: str, may_fail: bool) -> None:
        try:
            heard = await asking
        except TimeoutError:
            self.violations.append(f"{name} hung")
            return
        if not answer.startswith(heard.text):
            self.violations.append(f"{name} got text that is not its answer: {heard.text[-200:]!r}")
        elif heard.error and (heard.finish or not may_fail):
            self.violations.append(f"{name} should not have failed: {heard.error}")
        elif not heard.error and (heard.text != answer or heard.finish != "stop"):
            self.violations.append(f"{name} was silently cut, at {len(heard.text)} of {len(answer)} characters")
        else:
            self.outcomes[FAILED if heard.error else EXACT] += 1
