"""Every recorded reply and request, translated into each other API, by streamward and by LiteLLM.

A reply is folded by the client's official SDK, and compared with the recording. A request must keep all that was said,
and be taken by a strict scripted vendor. The recordings are read from `shared`, beside the checkout.
"""

import argparse
import asyncio
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import aiohttp

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from rig import proxies
from streamward.demo.provider import Provider, Received
from streamward.demo.script import Reply, body, stream
from support import recorded_gists
from support.tellers import TELLERS, Said
from support.translating import APIS, asking, says, without_nulls
from support.vendors import VENDORS

STRICT = {"chat": VENDORS["openai"], "responses": VENDORS["responses"], "messages": VENDORS["anthropic"]}
MODELS_OWN = ("max_tokens", "temperature", "top_p", "presence_penalty", "stop", "logprobs", "reasoning_effort")
Tally = dict[str, Counter[str]]


def start(name: str, upstream: str) -> proxies.Started:
    """Each proxy has one model for each API, named after it."""
    if name == "streamward":
        return proxies.streamward(
            upstream, {"routes": [{"model": api, "to": [{"upstream": "main", "api": api}]} for api in APIS]}
        )
    models = [
        proxies.litellm_model("chat", upstream, model="custom_openai/gpt-5"),
        proxies.litellm_model("responses", upstream, model="openai/responses/gpt-5"),
        proxies.litellm_model("messages", upstream.removesuffix("/v1"), model="anthropic/claude-sonnet-4-5"),
    ]
    repairs = {"drop_params": True, "modify_params": True}
    return proxies.litellm(
        upstream,
        {
            "model_list": models,
            "litellm_settings": repairs,
            "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        },
    )


async def post(http: aiohttp.ClientSession, url: str, api: str, request: Any) -> tuple[int, bytes]:
    async with http.post(
        url + TELLERS[api].path, json=request, headers={"Authorization": f"Bearer {proxies.KEY}"}
    ) as reply:
        return reply.status, await reply.read()


async def replies(http: aiohttp.ClientSession, url: str, provider: Provider, every: int) -> Tally:
    tally: Tally = defaultdict(Counter)
    for recording in list(recorded_gists.replies())[::every]:
        provider.play(stream(recording.wire) if recording.is_stream else body(recording.wire))
        for client in (api for api in APIS if api != recording.api):
            request = asking(client, stream=recording.is_stream, model=recording.api, max_tokens=None, tools=None)
            request = {key: value for key, value in request.items() if value is not None}
            _, wire = await post(http, url, client, request | ({"max_tokens": 100_000} if client == "messages" else {}))
            wrong = recording.differences(client, wire)
            counts = tally[f"{'Streams' if recording.is_stream else 'Bodies'}, {recording.api} to {client}"]
            is_repaired = wrong and re.search(rb'"repairs":\["', wire)
            counts.update(
                ["all", *(["changed by a guard"] if is_repaired else [f"wrong {what}" for what in wrong] or ["right"])]
            )
            if wrong:
                print(recording.name, client, wrong, file=sys.stderr)
    return tally


def said_in(value: Any, key: str = "") -> Iterator[str]:
    """Yields the texts, the strings in calls and the starts of attachments, wherever they stand."""
    if isinstance(value, dict) and not re.search("thinking|reasoning|server_tool|_tool_result", str(value.get("type"))):
        for name, inner in value.items():
            if not re.match("reasoning|tools$", name):
                yield from said_in(
                    inner, "text" if key == "input" and "role" not in value and "type" not in value else name
                )
    elif isinstance(value, list):
        for inner in value:
            yield from said_in(inner, key)
    elif isinstance(value, str) and key == "arguments" and value.startswith("{"):
        yield from said_in(json.loads(value), "input")
    elif isinstance(value, str) and key in ("text", "content", "output", "input", "system", "instructions"):
        yield value.strip()
    elif isinstance(value, str) and key in ("url", "image_url", "data", "file_data"):
        yield value.rpartition("base64,")[2][:200]


def losses(given: Any, sent: Any) -> list[str]:
    history = {key: given.get(key) for key in ("messages", "input", "system", "instructions")}
    kept = "\n".join(said_in({key: sent.get(key) for key in history}))
    tools = [tool.get("function", tool) for tool in given.get("tools") or ()]
    schemas = [
        tool.get("parameters") or tool.get("input_schema") or {} for tool in tools if not tool.get("defer_loading")
    ]
    declared = json.dumps(sent.get("tools"), ensure_ascii=False)
    lost = {
        "lost text": any(text not in kept for text in said_in(history)),
        "lost tools": any(f'"{name}"' not in declared for schema in schemas for name in schema.get("properties") or ()),
    }
    return [what for what, is_lost in lost.items() if is_lost]


def refusal_of(api: str, sent: Any) -> Any:
    """Judges the conversion alone. Which limits and settings one model takes is a matter for `refusals.py`."""
    shape = {key: value for key, value in without_nulls(sent).items() if key not in MODELS_OWN}
    try:
        return STRICT[api].refusal(shape | {"max_completion_tokens": 32_000})
    except (AttributeError, KeyError, TypeError):  # it does not have this API's shape at all
        return 400, {"error": {"message": "Malformed request."}}


async def requests(http: aiohttp.ClientSession, url: str, provider: Provider, every: int) -> Tally:
    tally: Tally = defaultdict(Counter)
    for name, client, given in list(recorded_gists.requests())[::every]:
        for target in (api for api in APIS if api != client):

            def strict(request: Received, api: str = target) -> Reply:
                refusal = refusal_of(api, request.json)
                answer = "{}" if re.search(rb"json_(schema|object)|JSON", request.body) else "Taken."
                return body(refusal[1], refusal[0]) if refusal else says(api, Said(answer))(request)  # type: ignore[no-any-return]

            provider.play(strict)
            status, wire = await post(http, url, client, given | {"model": target})
            taken = next((one.json for one in provider.requests if not refusal_of(target, one.json)), None)
            if b"untranslatable" in wire:
                wrong = ["cannot be expressed"]
            else:
                wrong = losses(given, taken) if taken else ["refused" if provider.requests else "not converted"]
            tally[f"Requests, {client} to {target}"].update(["all", *(wrong or ["right"])])
            if wrong:
                print(name, target, wrong, wire[:230] if status >= 400 else "", file=sys.stderr)
    return tally


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="LiteLLM too")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth recording")
    options = parser.parse_args()
    print("| Proxy | What | Right | Of | The others |\n|---|---|---|---|---|")
    for name in ("streamward", "litellm")[: 1 + options.peers]:
        async with AsyncExitStack() as stack:
            provider, http = (
                await stack.enter_async_context(Provider()),
                await stack.enter_async_context(aiohttp.ClientSession()),
            )
            url = (await stack.enter_async_context(start(name, provider.url))).url
            tally = await replies(http, url, provider, options.every) | await requests(
                http, url, provider, options.every
            )
        for what, counts in sorted(tally.items()):
            others = ", ".join(f"{count} {kind}" for kind, count in counts.items() if kind not in ("all", "right"))
            print(f"| {name} | {what} | {counts['right']} | {counts['all']} | {others} |", flush=True)


asyncio.run(main())
