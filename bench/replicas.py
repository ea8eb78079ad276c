"""Two replicas behind nginx and behind HAProxy, as deploy/ configures them. One is drained, and then one is killed."""

import asyncio
import itertools
import json
import os
import shutil
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path

from rig import jobs
from rig.client import Client, together
from rig.command import parser, print_table, progress, run
from rig.process import Process, free_port, running
from rig.proxies import Door
from rig.texts import prose_tokens, whole
from rig.workloads import PACE, spaced
from streamward.demo.provider import Received
from streamward.demo.script import Reply, body, error
from support.tellers import TELLERS, Said

DEPLOY = Path(__file__).parents[1] / "deploy"
CLIENTS, NOTICE, TRIALS = 16, 4, 20
KEYS = {"KEY_1": "first-account", "KEY_2": "second-account"}
PHASE_LIMIT = 90
# So that nginx writes nothing outside its scratch folder.
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; {} include streamward.conf; }}
""".format(" ".join(f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")))

Started = AbstractAsyncContextManager[Process]


def balancer(name: str, port: int, replicas: list[int]) -> Started:
    if not (program := shutil.which(name)):
        raise SystemExit(f"{name} is not on the PATH. Install it, or leave it out with --balancers.")
    text = (DEPLOY / {"nginx": "nginx.conf", "haproxy": "haproxy.cfg"}[name]).read_text().replace(":8740", f":{port}")
    for number, replica in enumerate(replicas, 1):
        text = text.replace(f"10.0.0.{number}:8741", f"127.0.0.1:{replica}")
    options = ["-p", ".", "-e", "stderr", "-c", "nginx.conf"] if name == "nginx" else ["-db", "-f", "streamward.conf"]
    libraries = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    return running([program, *options], port, {"nginx.conf": NGINX, "streamward.conf": text}, libraries)


def replica(upstream: str, port: int) -> Started:
    config = {"upstreams": {"main": {"url": upstream, "api_key_env": list(KEYS)}}, "limits": {"drain_notice": NOTICE}}
    command = [sys.executable, "-m", "streamward", "serve", "--config", "config.yaml", "--port", str(port)]
    return running(command, port, {"config.yaml": json.dumps(config)}, KEYS)


def turn(tokens: int, seed: int) -> tuple[bytes, str]:
    answer = prose_tokens(tokens, seed)
    return jobs.chat_request(jobs.prompt_for(spaced(whole(answer)))), "".join(answer)


async def outcome(client: Client, request: bytes, text: str) -> str:
    heard = await client.ask(request)
    if not text.startswith(heard.text):
        return "wrong"
    if heard.error:
        progress(f"  an error: {heard.error[:100]}")
        return "error"
    return "whole" if heard.finish and heard.text == text else "wrong"


async def under_load(client: Client, event: Callable[[], Awaitable[None]]) -> Counter[str]:
    """The outcomes of turns from a second before the event until a second after it."""
    turns, outcomes, over = [turn(20 + seed, seed) for seed in range(CLIENTS)], Counter[str](), asyncio.Event()

    async def work(number: int) -> None:
        while not over.is_set():
            outcomes[result := await outcome(client, *turns[number])] += 1
            await asyncio.sleep(0 if result == "whole" else 0.1)

    async def direct() -> None:
        await asyncio.sleep(1)
        await event()
        await asyncio.sleep(1)
        over.set()

    async with asyncio.timeout(PHASE_LIMIT):
        await together(CLIENTS + 1, lambda number: work(number) if number < CLIENTS else direct())
    return outcomes


async def drain(process: Process, port: int) -> None:
    """With one stream that outlasts the notice, so that the replica also has to turn requests away."""
    async with Client(Door(f"http://127.0.0.1:{port}/v1")) as client:
        long = asyncio.ensure_future(outcome(client, *turn(round((NOTICE + 3) / PACE), 0)))
        await asyncio.sleep(0.5)
        process.terminate()
        await asyncio.sleep(NOTICE + 0.5)
        pages = [
            await client.session.get(f"http://127.0.0.1:{port}{path}")
            for path in ("/readyz", "/metrics", "/streamward/")
        ]
        seen = [*(page.status for page in pages), await long]
    if seen != [503, 200, 200, "whole"] or await asyncio.to_thread(process.wait, PHASE_LIMIT):
        raise SystemExit(f"The drain went wrong: {seen}\n{process.log.read_text()[-2000:]}")


async def kill(process: Process) -> None:
    process.kill()
    await asyncio.sleep(3)


async def follow_ups(client: Client) -> int:
    """Conversations on stored responses, each of which only the key that made it can read. Counts those served."""
    owners, numbers = dict[str, str](), itertools.count()

    def store(received: Received) -> Reply:
        key, previous = received.headers["Authorization"], received.json.get("previous_response_id")
        if previous and owners[previous] != key:
            return error(400, f"Previous response with id '{previous}' not found.", "previous_response_not_found")
        owners[made := f"resp_{next(numbers)}"] = key
        return body(TELLERS["responses"].whole(Said(f"After {previous}.")) | {"id": made})

    prompt, served = jobs.prompt_for(store), 0
    for trial in range(TRIALS):
        previous = None
        for step in range(4):
            asked = {"model": "m", "input": f"{prompt} {trial}.{step}", "previous_response_id": previous}
            async with client.session.post(f"{client.door.url}/responses", json=asked) as reply:
                if f"After {previous}." not in await reply.text():
                    break
                previous = (await reply.json())["id"]
        else:
            served += 1
    return served


async def reattached(client: Client) -> int:
    """Counts the turns whose client left after an event, came back, and got the rest from the same generation."""
    served, url = [], f"{client.door.url}/chat/completions"

    async def trial(number: int) -> None:
        (request, text), headers = turn(30, number), {"X-Streamward-Turn": f"turn-{number}"}
        async with client.session.post(url, data=request, headers=headers) as reply:
            first = await reply.content.readuntil(b"\n\n")
            reply.close()
        tip = first.decode().partition("\n")[0].removeprefix("id: ")
        heard = await client.ask(request, headers=headers | {"Last-Event-ID": tip})
        served.append(heard.text == text and not heard.error)  # the first event is the role, with no text

    await together(TRIALS, trial)
    return sum(served)


async def measure(name: str, upstream: str) -> tuple[list[str], bool]:
    front, *ports = (free_port() for _ in range(3))
    async with AsyncExitStack() as stack:
        one, two = [await stack.enter_async_context(replica(upstream, port)) for port in ports]
        await stack.enter_async_context(balancer(name, front, ports))
        client = await stack.enter_async_context(Client(Door(f"http://127.0.0.1:{front}/v1"), patience=30))
        stored, back = await follow_ups(client), await reattached(client)
        progress(f"{name}: draining one replica")
        drained = await under_load(client, lambda: drain(one, ports[0]))
        await stack.enter_async_context(replica(upstream, ports[0]))
        await asyncio.sleep(1.5)  # until HAProxy has seen it come back
        progress(f"{name}: killing the other")
        killed = await under_load(client, lambda: kill(two))
    counts = [" / ".join(str(phase[kind]) for kind in ("whole", "error", "wrong")) for phase in (drained, killed)]
    is_sound = stored == back == TRIALS and drained.keys() == {"whole"} and not killed["wrong"]
    return [name, f"{stored} of {TRIALS}", f"{back} of {TRIALS}", *counts], is_sound


async def main(options: Namespace) -> int:
    async with jobs.provider() as provider:
        results = [await measure(name, provider.url) for name in options.balancers]
    head = ["", "stored conversations", "reattached", "drain: whole / error / wrong", "kill: whole / error / wrong"]
    print_table(head, [row for row, _ in results])
    return 0 if all(is_sound for _, is_sound in results) else 1


if __name__ == "__main__":
    run(main(parser(__doc__, balancers=["nginx", "haproxy"]).parse_args()))
