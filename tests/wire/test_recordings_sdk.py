"""Every recorded stream, through real sockets, as the official SDK sees it."""

import random

import openai
import pytest

from streamward.demo.script import stream
from support.recorded_chat import FAILED, STREAMS, TAGGED, recorded_text
from support.simulation import scattered


@pytest.mark.skipif(not STREAMS, reason="the recordings are not here")
async def test_the_sdk_gets_each_recorded_answer_or_raises_its_error(provider, start_sdk):
    client, rng = await start_sdk(), random.Random(7)
    for file in STREAMS:
        provider.play(stream([step for piece in scattered(file.read_bytes(), rng, 3000) for step in (piece, 0)]))
        contents, raised = [], False
        try:
            messages = [{"role": "user", "content": file.stem}]
            async for chunk in await client.chat.completions.create(model="m", messages=messages, stream=True):
                contents += [choice.delta.content for choice in chunk.choices or [] if choice.delta]
        except openai.APIError:
            raised = True
        assert raised == (file.stem in FAILED), file.stem
        if file.stem not in TAGGED:
            assert "".join(text for text in contents if isinstance(text, str)) == recorded_text(file), file.stem
