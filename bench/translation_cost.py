"""The CPU that translation adds to an event and to a request, in one process and in simulated time."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from streamward.demo.script import stream
from streamward.wire.translation.requests import translate
from support.conversations import Conversation
from support.tellers import TELLERS, Said
from support.translating import PAIRS, through
from support.vendors import VENDORS
from support.wire_tools import DIALECT

EVENTS, SIZE = 2000, 200_000
VENDOR = {"chat": "openai", "responses": "responses", "messages": "anthropic"}


def least(work: Callable[[], object], times: int) -> float:
    took = []
    for _ in range(times):
        began = time.process_time()
        work()
        took.append(time.process_time() - began)
    return min(took)


def event_seconds(client: str, target: str) -> float:
    """Each event arrives by itself, which is the dearest case."""
    text = " ".join(str(number * 7919 % 10_007) for number in range(EVENTS))[: EVENTS * 4]
    reply = stream(TELLERS[target].events(Said(text)))
    return least(partial(through, client, target, reply), 7) / EVENTS


def agent_request(api: str, result_size: int) -> Any:
    """A history of calls and their results, of 200 KB in all."""
    turns: list[Any] = [{"role": "system", "text": "Be an agent. " * 800}, {"role": "user", "text": "Mend the build."}]
    while len(json.dumps(request := Conversation(turns).request(VENDORS[VENDOR[api]]))) < SIZE:
        call = {"id": f"call_{len(turns)}", "name": "ls", "arguments": json.dumps({"path": f"src/{len(turns)}.py"})}
        turns.append({"role": "assistant", "text": "I will look at the next file.", "calls": [call]})
        turns.append({"role": "tool", "id": call["id"], "text": ('    x = "a line"\n' * 999)[:result_size]})
    return request


def request_seconds(client: str, target: str, data: Any) -> float:
    body, source = json.dumps(data).encode(), DIALECT[client]
    return least(lambda: translate(source.request(body, data), source, DIALECT[target], "main", "m"), 25)


print("| Client | Target | µs more for an event | ms for 200 KB of 3 KB results | ms for 200 KB of 500 B results |")
print("|---|---|---|---|---|")
for client, target in PAIRS:
    more = event_seconds(client, target) - event_seconds(target, target)
    sizes = " | ".join(
        f"{request_seconds(client, target, agent_request(client, size)) * 1e3:.1f}" for size in (3000, 500)
    )
    print(f"| {client} | {target} | {more * 1e6:.1f} | {sizes} |", flush=True)
