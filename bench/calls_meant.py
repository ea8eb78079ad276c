"""How many meant and unmeant calls in the text become calls, when a real model answers the proxy's question.

Each reply is scripted. The model first reads it, which leaves the server's cache as if the model had written it.
"""

import argparse
import time
from statistics import median
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from openai import AsyncOpenAI

from rig import command, llama_server, proxies
from rig.meant_calls import MEANT, TOOLS, UNMEANT, Case
from rig.texts import CHAT
from streamward.demo.provider import is_call_question

SYSTEM = {"role": "system", "content": "You are an assistant with tools. /no_think"}
FUNCTIONS: Any = [
    {"type": "function", "function": {"name": name, "parameters": {"properties": {key: {"type": "string"}}}}}
    for name, key in TOOLS.items()
]


class Upstream:
    """Gives the scripted reply, and passes the proxy's question on to the model."""

    case: Case

    def __init__(self, server: str) -> None:
        self._url = f"{server}/v1/chat/completions"
        self.questions = 0
        #: When the scripted reply ended, and whether the model's answer came before the proxy gave up on it.
        self.replied_at, self.was_answered = 0.0, False

    async def reply(self, request: web.Request) -> web.Response:
        asked = await request.json()
        if is_call_question(await request.read()):
            self.questions += 1
            body, self.was_answered = await self._generated(asked), True
        else:
            messages = [*asked["messages"], {"role": "assistant", "content": self.case.reply}]
            await self._generated(asked | {"messages": messages, "max_tokens": 1})
            body = b"".join([CHAT.opening(), *CHAT.text(self.case.reply), *CHAT.ending()])
            self.replied_at, self.was_answered = time.monotonic(), False
        return web.Response(body=body, content_type="text/event-stream")

    async def _generated(self, asked: Any) -> bytes:
        async with aiohttp.request("POST", self._url, json=asked, raise_for_status=True) as response:
            return await response.read()


async def becomes_a_call(client: AsyncOpenAI, case: Case) -> bool:
    messages: Any = [SYSTEM, {"role": "user", "content": case.prompt}]
    chunks = await client.chat.completions.create(model="smollm3", messages=messages, tools=FUNCTIONS, stream=True)
    return any([choice.delta.tool_calls async for chunk in chunks for choice in chunk.choices])


async def main(options: argparse.Namespace) -> None:
    sets = {"Meant": MEANT, "Unmeant": UNMEANT}
    calls, late, seconds = dict.fromkeys(sets, 0), dict.fromkeys(sets, 0), []
    pairs = list(zip(*sets.values(), strict=True))[: 2 if options.quick else None]
    async with llama_server.without_parser(options) as server:
        upstream, app = Upstream(server), web.Application()
        app.router.add_post("/v1/chat/completions", upstream.reply)
        async with (
            TestServer(app, host="127.0.0.1") as scripted,
            proxies.streamward(str(scripted.make_url("/v1"))) as proxy,
            AsyncOpenAI(base_url=proxy.url, api_key=proxies.KEY, max_retries=0) as client,
        ):
            for kind, upstream.case in (each for pair in pairs for each in zip(sets, pair, strict=True)):
                calls[kind] += (is_call := await becomes_a_call(client, upstream.case))
                late[kind] += not upstream.was_answered
                seconds.append(time.monotonic() - upstream.replied_at)
                got = "call" if is_call else "text" if upstream.was_answered else "text, unanswered"
                command.progress(f"{kind}: {got}, {seconds[-1]:.1f} s: {upstream.case[:3]}")
    rows = ([kind, *map(str, (len(pairs), calls[kind], late[kind]))] for kind in sets)
    command.print_table(["", "Replies", "Became calls", "With no answer from the model"], rows)
    print(f"{upstream.questions} questions. Each added {median(seconds):.1f} s (median), at most {max(seconds):.1f} s.")


if __name__ == "__main__":
    parser = command.parser(__doc__)
    llama_server.add_options(parser, "SmolLM3-3B")
    command.run(main(parser.parse_args()))
