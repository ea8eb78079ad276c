"""A real Ollama behind `streamward serve`: its own commands, a healthy answer, a cut, a loop, and a prompt too long.

python bench/ollama.py --program PATH/TO/ollama --model SmolLM2-135M-Instruct.gguf
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE

import aiohttp
from aiohttp import web

from rig.command import parser, run
from rig.process import free_port, running
from rig.proxies import streamward
from rig.texts import prose
from streamward.demo.provider import Provider
from streamward.demo.script import body

QUESTION = "Explain in one paragraph why the sky is blue."
LOOPER = "Write a long poem about autumn."
WINDOW = 8192
GREEDY = {"temperature": 0, "repeat_penalty": 1}
MANIFEST = ".ollama/models/manifests/registry.ollama.ai/library/small/latest"


class Cutter:
    """A relay to Ollama that can end the next reply early, as cleanly as Ollama does when it gives up."""

    lines: int | None = None
    requests = 0

    @asynccontextmanager
    async def serving(self, upstream: str) -> AsyncIterator[str]:
        async def relay(request: web.BaseRequest) -> web.StreamResponse:
            left, self.lines, self.requests = self.lines, None, self.requests + 1
            async with aiohttp.request("POST", upstream + request.path, data=await request.read()) as reply:
                response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
                await response.prepare(request)
                async for line in reply.content:
                    await response.write(line)
                    if left is not None and not (left := left - 1):
                        break
                return response

        runner, port = web.ServerRunner(web.Server(relay, handler_cancellation=True)), free_port()
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            await runner.cleanup()


async def post(url: str, **request: object) -> tuple[int, bytes]:
    patience = aiohttp.ClientTimeout(total=1800)
    async with aiohttp.request("POST", url, json={"model": "small", **request}, timeout=patience) as reply:
        return reply.status, await reply.read()


async def ask(root: str, prompt: str, api: str = "chat", **options: object) -> tuple[str, dict]:
    """Returns the text, and the last line."""
    said = {"prompt": prompt} if api == "generate" else {"messages": [{"role": "user", "content": prompt}]}
    _, wire = await post(f"{root}/api/{api}", **said, options=GREEDY | options)
    lines = [json.loads(line) for line in wire.splitlines()]
    return "".join(line.get("response") or line.get("message", {}).get("content", "") for line in lines), lines[-1]


def check(name: str, holds: object, details: object) -> bool:
    print(f"{'ok  ' if holds else 'FAIL'} {name}: {details}", flush=True)
    return bool(holds)


async def commands(ollama, direct: str, proxy: str, home: Path) -> bool:
    """The registry is a mock that names only layers which Ollama already has."""
    async with Provider(body((home / MANIFEST).read_bytes())) as registry:
        pulled, _ = await ollama(proxy, "pull", "--insecure", f"127.0.0.1:{registry.port}/library/copy")
    lists = [(await ollama(root, "list"))[1] for root in (direct, proxy)]
    names = [[row.split()[:2] for row in listed.splitlines()] for listed in lists]
    vectors = [await post(f"{root}/api/embeddings", prompt="tide", model="vectors") for root in (direct, proxy)]
    ran, said = await ollama(proxy, "run", "short", QUESTION)
    return all(
        [
            check("pull", pulled == 0 and registry.requests, f"{len(registry.requests)} request to the mock registry"),
            check("list", names[0] == names[1] and "library/copy" in lists[1], f"{len(names[1]) - 1} models"),
            check("embeddings", vectors[0] == vectors[1] and vectors[1][0] == 200, vectors[1][1][:60]),
            check("run", ran == 0 and said.strip(), repr(said.strip())),
        ]
    )


async def cuts(direct: str) -> bool:
    results, cutter = [], Cutter()
    async with cutter.serving(direct) as relay, streamward(relay) as proxy:
        for api in ("chat", "generate"):
            root = proxy.url.removesuffix("/v1")
            whole, _ = await ask(direct, QUESTION, api, num_predict=60)
            healthy, last = await ask(root, QUESTION, api, num_predict=60)
            results.append(check(f"healthy {api}", healthy == whole and "streamward" not in last, repr(healthy)))
            cutter.lines = 20
            before, _ = await ask(relay, QUESTION, api)
            cutter.lines, cutter.requests = 20, 0
            text, last = await ask(root, QUESTION, api, num_predict=60)
            is_resumed = text.startswith(before) and text != before and last.get("done") and "Your reply" not in text
            told = f"{before!r} + {text[len(before) :]!r}, {cutter.requests} requests, {last.get('error') or 'done'}"
            results.append(check(f"cut {api}", is_resumed, told))
    return all(results)


async def loop(proxy: str) -> bool:
    began = time.monotonic()
    text, last = await ask(proxy, LOOPER, num_predict=WINDOW - 200)
    told = f"{len(text)} characters shown in {time.monotonic() - began:.0f} s, then: {last.get('error', last)}"
    return check("loop", last.get("streamward", {}).get("reason") == "repetition", told)


async def long_prompt(proxy: str) -> bool:
    results = []
    for size, is_too_long in ((1500, False), (6000, True)):
        messages = [{"role": "user", "content": prose(size, 1)}]
        for path in ("/api/chat", "/v1/chat/completions"):
            _, wire = await post(proxy + path, model="short", messages=messages, stream=False)
            advice = json.loads(wire).get("streamward", {}).get("advice", "")
            results.append(check(f"{size} characters to {path}", bool(advice) == is_too_long, advice or "not marked"))
    return all(results)


async def main(options) -> int:
    port = free_port()
    direct, weights = f"http://127.0.0.1:{port}", f"FROM {options.model.absolute()}\nPARAMETER num_thread 1\n"
    files = {"small": f"{weights}PARAMETER num_ctx {WINDOW}", "vectors": weights}
    files["short"] = f"{weights}PARAMETER num_ctx 512\nPARAMETER num_predict 12"
    environ = {"OLLAMA_HOST": direct, "OLLAMA_NO_CLOUD": "1"}
    async with running([options.program, "serve"], port, files, environ) as server, streamward(f"{direct}/v1") as door:
        home, proxy = server.log.parent, door.url.removesuffix("/v1")

        async def ollama(root: str, *arguments: str) -> tuple[int | None, str]:
            env = environ | {"HOME": str(home), "OLLAMA_HOST": root}
            process = await asyncio.create_subprocess_exec(
                options.program, *arguments, cwd=home, env=env, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
            )
            output, _ = await asyncio.wait_for(process.communicate(), 600)
            return process.returncode, output.decode()

        created = [(await ollama(proxy, "create", name, "-f", name))[0] for name in files]
        results = [check("create", not any(created), "three models, uploaded through the proxy")]
        parts = {
            "commands": lambda: commands(ollama, direct, proxy, home),
            "cuts": lambda: cuts(direct),
            "window": lambda: long_prompt(proxy),
            "loop": lambda: loop(proxy),
        }
        results += [await parts[name]() for name in options.parts]
    return int(not all(results))


if __name__ == "__main__":
    arguments = parser(__doc__, parts=("commands", "cuts", "window", "loop"))
    arguments.add_argument("--program", required=True, help="the ollama program")
    arguments.add_argument("--model", required=True, type=Path, help="a GGUF file")
    run(main(arguments.parse_args()))
