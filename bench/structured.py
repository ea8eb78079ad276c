"""How many of a real model's replies to a request for JSON are valid, with and without the proxy.

python bench/structured.py --server PATH/TO/llama-server --model SmolLM3-3B.gguf

Each reply is generated once. A relay behind the proxy keeps the server's first reply to each request, which is what a
client with no proxy would have got.
"""

import asyncio
import json
from collections import Counter
from itertools import product
from pathlib import Path

import aiohttp
import jsonschema
from aiohttp import web

from rig.command import parser, print_table, progress, run
from rig.process import free_port, running
from rig.proxies import streamward

SUBJECTS = (
    *("a river", "a planet", "a painter", "a bird", "a metal", "a city in Peru", "a cheese", "a mountain"),
    *("a composer", "a tree", "an island", "a board game", "a poet", "a fish", "a bridge"),
)
PROMPT = 'Name {}. Give JSON with the keys "name" and "letters" (how many the name has).'
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "letters": {"type": "integer"}},
    "required": ["name", "letters"],
}
FORMATS = {
    "json_object": ({"type": "json_object"}, {"type": "object"}),
    "json_schema": ({"type": "json_schema", "json_schema": {"name": "thing", "schema": SCHEMA}}, SCHEMA),
}
# SmolLM3's template otherwise adds a long system prompt, and has the model think first.
SYSTEM = {"role": "system", "content": "You are a helpful assistant. /no_think /system_override"}


def is_valid(reply, schema):
    try:
        jsonschema.validate(json.loads(reply["choices"][0]["message"]["content"]), schema)
    except (ValueError, KeyError, TypeError, jsonschema.ValidationError):
        return False
    return True


async def post(url, request):
    timeout = aiohttp.ClientTimeout(total=600)
    async with aiohttp.request("POST", f"{url}/chat/completions", json=request, timeout=timeout) as response:
        return await response.json()


async def is_ready(root):
    async with aiohttp.request("GET", f"{root}/health") as response:
        return response.status == 200


async def measure(url, options):
    replies, counts = [], {name: Counter() for name in FORMATS}

    async def relay(request):
        replies.append(await post(url, await request.json()))
        return web.json_response(replies[-1])

    (app := web.Application()).router.add_post("/v1/chat/completions", relay)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    async with streamward(f"http://127.0.0.1:{port}/v1") as proxy:
        for seed, (subject, name) in enumerate(product(SUBJECTS[: 1 if options.quick else None], FORMATS)):
            replies.clear()
            (response_format, schema), question = FORMATS[name], {"role": "user", "content": PROMPT.format(subject)}
            request = {"model": "small", "messages": [SYSTEM, question], "response_format": response_format}
            reply = await post(proxy.url, request | {"temperature": 0.7, "seed": seed, "max_tokens": options.tokens})
            first, repairs = replies[0]["choices"][0], reply.get("streamward", {}).get("repairs", [])
            counts[name].update(["replies", first["finish_reason"], *repairs])
            counts[name].update(direct=is_valid(replies[0], schema), proxied=is_valid(reply, schema))
            progress(f"{name} {is_valid(reply, schema)} {repairs} {first['message']['content']!r}")
    await runner.cleanup()
    columns = ("replies", "direct", "proxied", "json_unwrapped", "correction", "length")
    head = ["Format", "Replies", "Valid without", "Valid with", "Unwrapped", "Corrected", "Cut by the token limit"]
    print_table(head, ([name, *(str(count[column]) for column in columns)] for name, count in counts.items()))


async def main(options):
    port = free_port()
    command = [options.server, "-m", options.model.absolute(), "--host", "127.0.0.1", "--port", str(port), "--jinja"]
    async with running([*command, "-c", "1024", "-np", "1", "-t", str(options.threads)], port, {}, {}):
        while not await is_ready(f"http://127.0.0.1:{port}"):
            await asyncio.sleep(0.2)
        await measure(f"http://127.0.0.1:{port}/v1", options)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--server", required=True, help="the llama-server program")
    arguments.add_argument("--model", required=True, type=Path, help="a GGUF file")
    arguments.add_argument("--threads", type=int, default=1)
    arguments.add_argument("--tokens", type=int, default=120, help="the limit for each reply; default: 120")
    run(main(arguments.parse_args()))
