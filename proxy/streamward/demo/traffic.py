"""Endless mixed traffic, mostly sound, so that the status page and the dashboard have something to show."""

import asyncio
import random
from itertools import cycle

from streamward.demo.client import Seen
from streamward.demo.scenes import LARGE, MINI, REASONER, SCENES, Cue
from streamward.demo.script import ChatScript, Reply, body
from streamward.demo.stage import CONTEXT_WINDOWS, Stage, request_for

_PATIENCE = 120.0
_WORDS = (
    "river stone lamp window garden winter market letter engine harbour forest candle mirror bridge valley orchard "
    "signal ladder compass meadow copper thread anchor pocket carries follows mends opens finds keeps crosses lights "
    "quiet narrow early golden distant patient hollow bright under beside beyond through the a every another"
)

_chat = ChatScript()


async def keep_busy(stage: Stage) -> None:
    async with asyncio.TaskGroup() as callers:
        callers.create_task(_faults(stage))
        for model in (LARGE, LARGE, MINI, REASONER):
            callers.create_task(_long_answers(stage, model))
            callers.create_task(_short_answers(stage, model))


async def _faults(stage: Stage) -> None:
    for scene in cycle(SCENES):
        request = request_for(scene.model) | scene.fields
        await stage.play(stage.server.base_url, scene.provider, request, Seen(), 0.015, _PATIENCE)
        await asyncio.sleep(random.uniform(0.3, 1))


async def _long_answers(stage: Stage, model: str) -> None:
    """Makes long turns, which fill a good part of the context window. Now and then the client leaves."""
    window = CONTEXT_WINDOWS[model]
    while True:
        prompt = _prose(int(window * random.uniform(0.1, 0.6)))
        patience = 3 if random.random() < 0.15 else _PATIENCE
        await _sound_turn(stage, model, prompt, random.randint(400, 800), patience)


async def _short_answers(stage: Stage, model: str) -> None:
    while True:
        await _sound_turn(stage, model, _prose(60), random.randint(8, 30), _PATIENCE, streamed=random.random() < 0.8)
        await asyncio.sleep(random.uniform(0, 0.5))


async def _sound_turn(
    stage: Stage, model: str, prompt: str, tokens: int, patience: float, streamed: bool = True
) -> None:
    text = _prose(tokens)

    def provider(cue: Cue) -> Reply:
        reply = cue.answer(text) if streamed else body(_chat.completion(text))
        reply.delay = random.lognormvariate(-1.5, 0.6)
        return reply

    request = request_for(model, prompt) | {"stream": streamed}
    await stage.play(stage.server.base_url, provider, request, Seen(), random.uniform(0.015, 0.04), patience)


def _prose(tokens: int) -> str:
    return " ".join(random.choices(_WORDS.split(), k=tokens))[: tokens * 4] + "."
