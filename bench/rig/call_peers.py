"""The same tool-call faults and look-alikes, through each proxy at its default settings."""

import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from statistics import median
from typing import Any

from openai import APIError, AsyncOpenAI

from rig import command, proxies
from rig.process import free_port, running
from streamward.demo.provider import Provider, Received
from streamward.demo.script import Reply, body, stream
from support.call_texts import FAMILIES, SHELL, model_for, shown_examples
from support.call_turns import calling, request_in
from support.tellers import TELLERS, Said

ARGUMENTS = {"command": "ls src", "timeout": 5}
WHOLE, WANTED = json.dumps(ARGUMENTS), [("shell", ARGUMENTS)]
ANSWER = Said("The folder holds three files, and none of them has changed since the last release.")
#: Seconds that the model takes over the answer whose first text is timed.
WRITING_TIME = 2
#: A connection that a proxy has just closed must not count against it.
_NO_REUSE = {"Connection": "close"}

LEAKS = [(model_for(family), [Said(write(WANTED))]) for family, write in FAMILIES.items()]
SLIPS = [
    ("m", [calling(name, arguments)])
    for name, arguments in [
        *(("shell", text) for text in (WHOLE[:9] + WHOLE[:18] + WHOLE, WHOLE * 2, "{}" + WHOLE, json.dumps(WHOLE))),
        ("shell", WHOLE.replace("5", '"5"')),
        *((name, WHOLE) for name in ("functions.shell", "Shell", "shell</arg_value>", "shell<|channel|>commentary")),
    ]
]
#: A second request gets the right call.
MISTAKES = [
    ("m", [first, calling("shell", WHOLE)])
    for first in (
        calling("shell", WHOLE.replace("ls", "\\x")),
        calling("bash", WHOLE),
        calling("shell", "{}"),
        Said(reasoning=FAMILIES["qwen3-coder"](WANTED)),
    )
]
LOOK_ALIKES = [
    ("m", [Said(text)]) for family, text in shown_examples() if family in ("hermes", "qwen3-coder", "mistral")
]


def _script(said: Said, seconds: float) -> Callable[[Received], Reply]:
    def reply(request: Received) -> Reply:
        if request.method != "POST":
            return body({}, 404)
        if not request.json.get("stream"):
            return Reply([seconds, *(whole := body(TELLERS["chat"].whole(said))).steps], headers=whole.headers)
        events = TELLERS["chat"].events(said)
        return stream([step for event in events for step in (event, seconds / len(events))] if seconds else events)

    return reply


class Trial:
    def __init__(self, provider: Provider, client: AsyncOpenAI) -> None:
        self._provider, self._client = provider, client
        self.requests, self.first_text = 0, 0.0

    async def calls(self, model: str, replies: list[Said], seconds: float = 0) -> list[tuple[str, Any]]:
        """What a streaming client gets. Arguments that it cannot parse are None."""
        self._provider.play(*(_script(said, seconds) for said in replies))
        began, self.first_text, calls = time.monotonic(), 0.0, dict[int, list[str]]()
        try:
            async for chunk in await self._client.chat.completions.create(
                **request_in("chat", {"shell": SHELL}, model=model)
            ):
                for delta in (choice.delta for choice in chunk.choices):
                    self.first_text = self.first_text or (time.monotonic() - began) * bool(delta.content)
                    for piece in delta.tool_calls or []:
                        call = calls.setdefault(piece.index, ["", ""])
                        call[:] = call[0] + (piece.function.name or ""), call[1] + (piece.function.arguments or "")
        except APIError as error:
            command.progress(f"{type(error).__name__}: {error.message[:200]}")
            calls.clear()
        self.requests = sum(request.method == "POST" for request in self._provider.requests) + self._provider.questions
        return [(name, _parsed(arguments)) for name, arguments in calls.values()]


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except ValueError:
        return None


@asynccontextmanager
async def _direct(upstream: str) -> AsyncIterator[proxies.Door]:
    yield proxies.Door(upstream)


@asynccontextmanager
async def _forge(upstream: str) -> AsyncIterator[proxies.Door]:
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", str(port), "--backend-url", upstream.removesuffix("/v1")]
    async with running([proxies.PEERS / "forge/bin/python", "-m", "forge.proxy", *options], port, {}, {}):
        yield proxies.Door(f"http://127.0.0.1:{port}/v1")


def _litellm(upstream: str) -> proxies.Started:
    models = [proxies.litellm_model(model, upstream) for model in {model for model, _ in LEAKS}]
    return proxies.litellm(upstream, {"model_list": models})


async def _column(trial: Trial) -> dict[str, str]:
    column = {}
    for name, cases in (("Leaked calls", LEAKS), ("Slips with one reading", SLIPS), ("Mistakes", MISTAKES)):
        got = [(await trial.calls(*case), trial.requests) for case in cases]
        column[f"{name}: exact, of {len(cases)}"] = str(sum(calls == WANTED for calls, _ in got))
        column[f"{name}: a call, but not the right one"] = str(sum(calls not in ([], WANTED) for calls, _ in got))
        column[f"{name}: upstream requests"] = str(sum(requests for _, requests in got))
    got = [(await trial.calls(*case), trial.requests) for case in LOOK_ALIKES]
    column[f"Look-alikes: false calls, of {len(got)}"] = str(sum(bool(calls) for calls, _ in got))
    column["Look-alikes: upstream requests"] = str(sum(requests for _, requests in got))
    delays = []
    for _ in range(3):
        await trial.calls("m", [ANSWER], WRITING_TIME)
        delays.append(trial.first_text)
    column["A plain answer: upstream requests"] = str(trial.requests)
    column[f"A plain answer of {WRITING_TIME} s: first text, s"] = f"{median(delays):.2f}" if all(delays) else "none"
    return column


async def beside_peers() -> None:
    columns = {}
    contenders = {"No proxy": _direct, "streamward": proxies.streamward, "forge": _forge, "LiteLLM": _litellm}
    for name, start in contenders.items():
        command.progress(name)
        async with (
            Provider(body({}, 404)) as provider,
            start(provider.url) as door,
            AsyncOpenAI(base_url=door.url, api_key=proxies.KEY, max_retries=0, default_headers=_NO_REUSE) as client,
        ):
            columns[name] = await _column(Trial(provider, client))
    rows = ([row, *(column[row] for column in columns.values())] for row in columns["No proxy"])
    command.print_table(["", *columns], rows)
