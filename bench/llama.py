"""The openai SDK, through `streamward serve`, to a real llama.cpp server at temperature 0.

python bench/llama.py --server PATH/TO/llama-server --model SmolLM2-135M-Instruct.gguf
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from contextlib import asynccontextmanager

import aiohttp
import openai
from aiohttp import web

from rig.command import print_table
from rig.process import free_port, running
from rig.proxies import streamward

QUESTION = "Explain in one paragraph why the sky is blue."
LOOPER = "Write a long poem about autumn."
CUTS = 20
# Reading a text and writing it round differently, so even a perfect prefill can change a later word. These narrow that.
EXACT = ["-fa", "off", "-ctk", "f32", "-ctv", "f32"]


async def ask(url, prompt, after_first=None, **fields):
    """The deltas, and the finish reason or the error that the SDK raised."""
    deltas, ending = [], None
    async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0, timeout=900) as client:
        try:
            messages, exact = [{"role": "user", "content": prompt}], {"cache_prompt": False}
            request = {"model": "small", "messages": messages, "temperature": 0, "extra_body": exact} | fields
            async for chunk in await client.chat.completions.create(stream=True, **request):
                for choice in chunk.choices:
                    deltas += [choice.delta.content] if choice.delta.content else []
                    ending = choice.finish_reason or ending
                if after_first and len(deltas) == 20:
                    after_first, _ = None, after_first()
        except openai.APIError as error:
            ending = error
    return deltas, ending


class Cutter:
    """A relay that drops the next connection after `cut_after` events, and keeps what each later one said."""

    def __init__(self, upstream):
        self.upstream, self.cut_after, self.later = upstream, None, []

    async def handle(self, request):
        cut_after, self.cut_after, said = self.cut_after, None, []
        sent = {"data": await request.read(), "headers": {"content-type": "application/json"}}
        async with aiohttp.request("POST", self.upstream + "/chat/completions", **sent) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Server": reply.headers["Server"]})
            await response.prepare(request)
            self.later += [said] if cut_after is None else []
            while len(said) != cut_after and (event := await reply.content.readuntil(b"\n\n")):
                await response.write(event)
                if event.startswith(b"data: {"):
                    deltas = [choice["delta"].get("content") for choice in json.loads(event[6:]).get("choices", [])]
                    said += filter(None, deltas)
        if cut_after is not None:
            request.transport.close()
        return response


@asynccontextmanager
async def served(handle):
    runner, port = web.ServerRunner(web.Server(handle, handler_cancellation=True)), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        await runner.cleanup()


async def get(url):
    async with aiohttp.request("GET", url) as response:
        return response.status, await response.json()


async def resumes(url, uncut):
    whole, cutter = "".join(uncut), Cutter(url)
    rows = []
    async with served(cutter.handle) as cut_url:
        for method, resume in (("prefill", "on"), ("ask", "ask")):
            counts = Counter()
            async with streamward(cut_url, {"resume": resume}) as proxy:
                for cut in (len(uncut) * (point + 1) // (CUTS + 1) for point in range(CUTS)):
                    cutter.cut_after, cutter.later = cut, []
                    deltas, ending = await ask(proxy.url, QUESTION, max_tokens=400)
                    text, before, last = "".join(deltas), "".join(uncut[:cut]), "".join(cutter.later[-1])
                    counts[outcome := verdict(whole, before, last, text, ending)] += 1
                    if outcome == "bad":
                        print(f"Bad seam: {before!r} + {last!r} gave {text!r}, {ending}")
            rows.append([method, *(str(counts[key]) for key in ("equal", "other", "error", "bad"))])
    print_table(
        ["Method", "Equal to the uncut answer", "Whole, worded otherwise", "Prefix and error", "Bad seam"], rows
    )


def verdict(whole, before, last_attempt, text, ending):
    """A seam is good if the client has the first attempt's text, then the last one's less what that repeated."""
    if isinstance(ending, Exception):
        return "error" if text == before else "bad"
    if text == whole:
        return "equal"
    added = text[len(before) :]
    repeated = last_attempt.removesuffix(added).strip()
    good = text.startswith(before) and last_attempt.endswith(added) and before.strip().endswith(repeated)
    starts_over = added.lstrip().startswith(before[:40])
    return "other" if good and not starts_over else "bad"


async def main(options):
    port = free_port()
    root, url = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port}/v1"
    command = [
        options.server,
        "-m",
        options.model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "8192",
        "-np",
        "1",
    ]
    async with (
        running([*command, "--slots", *EXACT, "-t", str(options.threads)], port, {}, {}) as server,
        streamward(url) as proxy,
    ):
        while (await get(f"{root}/health"))[0] != 200:
            await asyncio.sleep(0.2)
        direct, through = await ask(url, QUESTION, max_tokens=400), await ask(proxy.url, QUESTION, max_tokens=400)
        print(
            f"Healthy: {len(direct[0])} deltas ending in {direct[1]}; the same through the proxy: {direct == through}"
        )
        if "resume" in options.parts:
            await resumes(url, direct[0])
        if "loop" in options.parts:
            deltas, ending = await ask(proxy.url, LOOPER, max_tokens=7900)
            cut_at = time.monotonic()
            while (await get(f"{root}/slots"))[1][0]["is_processing"]:
                await asyncio.sleep(0.01)
            print(f"Loop: {len(''.join(deltas))} characters shown, then: {ending}")
            print(f"      the slot was free {time.monotonic() - cut_at:.2f} s later")
        deltas, ending = await ask(proxy.url, QUESTION, after_first=server.kill)
        print(f"Killed in mid-answer: {len(deltas)} deltas, then: {ending}")
        print(f"Asked while down: {(await ask(proxy.url, 'Hello'))[1]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--server", required=True, help="the llama-server program")
    parser.add_argument("--model", required=True, help="a GGUF file")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--parts", default="resume,loop", help="the slow parts to run")
    asyncio.run(main(parser.parse_args()))
