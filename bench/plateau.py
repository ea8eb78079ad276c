"""Whether memory stops growing when no two turns share a model, a key, a schema or an id. No sockets are used.

Turns run in simulated time, one a second, through the real core and observer. Their faults fill every table.
"""

import argparse
import gc
import logging
import sys
from pathlib import Path

import psutil

from streamward.demo.script import HANG, RESET, error, stream
from streamward.observe import status
from streamward.observe.metrics import exposition
from streamward.observe.observer import Observer
from streamward.turn.memory import Memory
from streamward.wire.responses import RESPONSES

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.models import obedient
from support.simulation import HOSTED, ask, chat, config_of, simulate
from support.tellers import TELLERS, Said

ANSWER = "The tide turns twice a day. The Moon pulls harder on the near side."
POOL = config_of(upstreams={"main": [HOSTED, "https://second.example/v1"]}, limits={"wasted_share": 1})
OK, CUT = chat.answer(ANSWER), stream(chat.opening(), chat.text(ANSWER[:40], 40), RESET)
CALL = stream(chat.opening(), chat.call("save", '{"path": "a"}', size=99), chat.ending("tool_calls"))
REFUSAL = error(400, "Unknown parameter: 'stream_options'.")
#: The replies of each kind of Chat Completions turn.
FAULTS = (
    (CALL,),
    (CUT, lambda request: chat.answer(obedient(ANSWER, request))),
    (REFUSAL, CALL),
    (error(500, "Internal server error"),),
    (error(429, "Rate limit reached. Try again in 2s."), OK),
    (stream(chat.opening(), 3, chat.text(ANSWER[:40], 40), HANG), CALL, OK),
)
#: Memory may grow by this share over the last fifth of the turns.
TOLERANCE = 0.02


def chat_turn(number: int) -> tuple[tuple, dict]:
    schema = {"type": "object", "properties": {"path": {"type": "string", "description": f"{number} " * 200}}}
    tools = [{"type": "function", "function": {"name": "save", "parameters": schema}}]
    request = ask(f"Question {number}", tools=tools, stream_options={"include_usage": True})
    return FAULTS[number // 3 % len(FAULTS)], {"request": request}


def stored_turn(number: int) -> tuple[tuple, dict]:
    """A stored response that is cut and resumed, so that its ids are remembered."""
    teller = TELLERS["responses"]

    def rest(request):
        return stream(teller.events(Said(obedient(ANSWER, request), id=f"{number}b")))

    cut = stream(teller.events(Said(ANSWER, id=f"{number}a"))[:-7], RESET)
    return (cut, rest), {"request": {"stream": True, "input": f"Question {number}"}, "dialect": RESPONSES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200_000)
    turns = parser.parse_args().turns
    logging.disable()
    observer, sizes = Observer(Memory()), []
    print("| Turns | Resident memory |\n|---|---|")
    for number in range(1, turns + 1):
        replies, details = chat_turn(number) if number % 3 else stored_turn(number)
        details["request"]["model"] = f"model-{number}" + "x" * (100_000 if number % 100 == 0 else 0)
        headers = {"Authorization": f"Bearer key-{number}"}
        turn = simulate(*replies, config=POOL, memory=observer.memory, start=number, headers=headers, **details).turn
        turn.report.id = f"{number:016x}"
        observer.closed(turn)
        if number % (turns // 10) == 0:
            exposition(observer), status.overview(observer), gc.collect()
            sizes.append(psutil.Process().memory_info().rss)
            print(f"| {number:,} | {sizes[-1] / 2**20:.0f} MB |", flush=True)
    growth, faults = sizes[-1] / sizes[-3] - 1, observer.tally.guard_faults["observer"]
    print(f"\nOver the last fifth it grew by {growth:.1%}. The observer threw {faults} times.")
    sys.exit(growth > TOLERANCE or faults > 0)


if __name__ == "__main__":
    main()
