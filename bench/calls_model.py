"""Tool tasks for a small model behind llama.cpp with its parser off, with and without the proxy."""

import argparse
import hashlib
import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from jsonschema import Draft202012Validator
from openai import APIError, AsyncOpenAI

from rig import command, llama_server, proxies

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
TOOLS: dict[str, tuple[str, dict[str, Any]]] = {
    "get_weather": ("Weather in a city", {"city": TEXT}),
    "read_file": ("Read a file", {"path": TEXT}),
    "set_timer": ("Start a timer", {"minutes": NUMBER}),
    "find_zip": ("Place of a postal code", {"code": TEXT}),
    "add_numbers": ("Sum of numbers", {"numbers": {"type": "array", "items": NUMBER}}),
    "set_light": ("Switch a room's light", {"room": TEXT, "on": {"type": "boolean"}}),
}
SCHEMAS = {name: {"type": "object", "properties": given, "required": list(given)} for name, (_, given) in TOOLS.items()}
FUNCTIONS = [{"name": name, "description": TOOLS[name][0], "parameters": SCHEMAS[name]} for name in TOOLS]
# The model's chat template leaves tools out, so the prompt lists them, and asks for the format that it was trained on.
SYSTEM = f"""You answer requests by calling functions. You have access to the following tools:
<tools>{json.dumps(FUNCTIONS)}</tools>

Reply in exactly this format, with no other text:
<tool_call>[{{"name": "function_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""

Task = tuple[str, str, dict[str, Any]]


def _tasks(tool: str, key: str, wordings: tuple[str, str], values: list[Any]) -> list[Task]:
    return [(wordings[at % 2].format(value), tool, {key: value}) for at, value in enumerate(values)]


TASKS: list[Task] = [
    *_tasks(
        "get_weather",
        "city",
        ("What is the weather in {}?", "Do I need an umbrella in {} today?"),
        ["Oslo", "Lima", "São Paulo", "Cape Town", "Kyoto", "Zürich", "Perth"],
    ),
    *_tasks(
        "read_file",
        "path",
        ("Show me the file {}", "What does {} contain?"),
        ["notes.txt", "src/main.py", "/etc/hosts", "README.md", "data/2024.csv", "setup.cfg", "docs/a.md"],
    ),
    *_tasks(
        "set_timer", "minutes", ("Set a timer for {} minutes.", "Wake me in {} minutes."), [5, 20, 45, 1, 90, 12, 3]
    ),
    *_tasks(
        "find_zip",
        "code",
        ("Where is postal code {}?", "Look up the ZIP {}."),
        ["02139", "90210", "10001", "00501", "60614", "75001", "33101"],
    ),
    *_tasks(
        "add_numbers",
        "numbers",
        ("Add up {}.", "What is the sum of {}?"),
        [[1, 2], [10, 20, 30], [7, 7], [100, 250], [3, 5, 8], [12, 30], [9, 1, 4]],
    ),
    *(
        (f"Turn {'off' if at % 2 else 'on'} the {room} light.", "set_light", {"room": room, "on": not at % 2})
        for at, room in enumerate(["kitchen", "bedroom", "garage", "hall", "office", "attic", "bathroom"])
    ),
]


def remembering(server: str, folder: Path, asked: list[str]) -> TestServer:
    """Generates each reply once, so that both sides get the same first reply."""

    async def reply(request: web.Request) -> web.Response:
        body = await request.read()
        asked.append(name := hashlib.sha256(body).hexdigest())
        if not (folder / name).exists():
            async with aiohttp.request("POST", server + request.path, json=json.loads(body)) as response:
                response.raise_for_status()
                (folder / name).write_bytes(await response.read())
        return web.Response(body=(folder / name).read_bytes(), content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/v1/chat/completions", reply)
    return TestServer(app, host="127.0.0.1")


async def outcome(client: AsyncOpenAI, task: Task) -> str:
    prompt, tool, arguments = task
    messages: Any = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    tools: Any = [{"type": "function", "function": function} for function in FUNCTIONS]
    try:
        async with client.chat.completions.stream(
            model="smollm2", messages=messages, tools=tools, temperature=0, max_tokens=64
        ) as stream:
            message = (await stream.until_done()).current_completion_snapshot.choices[0].message
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]
    except (APIError, ValueError):
        return "error"
    command.progress(f"{prompt} -> {calls or message.content!r}")
    if not calls:
        return "text"
    if not all(name in SCHEMAS and Draft202012Validator(SCHEMAS[name]).is_valid(given) for name, given in calls):
        return "unusable"
    return "right" if calls == [(tool, arguments)] else "other"


async def main(options: argparse.Namespace, folder: Path) -> None:
    asked, rows = list[str](), []
    async with llama_server.without_parser(options) as server, remembering(server, folder, asked) as upstream:
        direct = str(upstream.make_url("/v1"))
        async with proxies.streamward(direct, {"race": "off"}) as proxy:
            for side, url in (("direct", direct), ("streamward", proxy.url)):
                asked.clear()
                async with AsyncOpenAI(base_url=url, api_key=proxies.KEY, max_retries=0) as client:
                    got = Counter([await outcome(client, task) for task in TASKS[: options.tasks]])
                counts = (got["right"] + got["other"], got["right"], got["unusable"], got["text"], got["error"])
                rows.append([side, *map(str, (got.total(), *counts, len(asked)))])
    head = ["", "Tasks", "Usable call", "Exactly right", "Unusable call", "Text only", "Error", "Upstream requests"]
    command.print_table(head, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    llama_server.add_options(parser, "SmolLM2-1.7B-Instruct")
    parser.add_argument("--replies", type=Path, help="a folder that keeps the model's replies for the next run")
    parser.add_argument("--tasks", type=int, help="only the first so many")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        command.run(main(given, given.replies or Path(scratch)))
