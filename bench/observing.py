"""What the observer costs: for a turn, a scrape, a search, a capture and a trace. No sockets are used."""

import time
import timeit
from pathlib import Path

from streamward.cli.playback import plan_for, played
from streamward.config.load import load
from streamward.demo.script import ChatScript, error
from streamward.observe import status
from streamward.observe.metrics import exposition
from streamward.observe.observer import Observer
from streamward.observe.recorder import Recorder
from streamward.observe.spans import Spans
from streamward.turn.events import Received
from streamward.turn.memory import Memory
from streamward.turn.simulator import Status
from streamward.turn.turn import Turn
from streamward.wire.chat import CHAT
from streamward.wire.jsonio import dumps

CONFIG, HI = load(needs_upstream=False, environ={}), ChatScript().answer("Hi there")
LIMITED = error(
    429,
    "Rate limit reached for this model in organization org-Abc123 on tokens per minute (TPM): Limit 30000, Used 29000, "
    "Requested 4000. Try again in 6ms, or see https://provider.example/account/limits.",
)
SOURCE = "".join(file.read_text() for file in sorted((Path(__file__).parents[1] / "proxy").rglob("*.py")))


def new_turn(prompt="Hello", model="m"):
    data = {"model": model, "stream": True, "messages": [{"role": "user", "content": prompt}]}
    return Turn("0" * 16, CHAT, CHAT.request(dumps(data), data), plan_for(CONFIG, model), Memory(), 0)


def moves(reply):
    return [Status(reply.status, reply.headers), *reply.steps]


def ended(*replies, **details):
    return played(new_turn(**details), lambda order: moves(replies[min(order.attempt, len(replies) - 1)])).turn


def seconds(work, number=1):
    return min(timeit.repeat(work, number=number, repeat=7, timer=time.process_time)) / number


def row(name, taken):
    print(f"| {name} | {f'{taken * 1e6:.0f} µs' if taken < 1e-3 else f'{taken * 1e3:.0f} ms'} |")


def closing(turn, number):
    observer = Observer(Memory())
    return seconds(lambda: (observer.opened(turn), observer.closed(turn)), number)


def recording_of_an_event():
    class Idle:
        def handle(self, event):
            return []

    recorder, event = Recorder(Idle(), new_turn(), Memory(), False, lambda size: True), Received(0, 0, b"data")
    return seconds(lambda: recorder.handle(event), 10_000)


def main():
    print("| Work | CPU |\n|---|---|")
    row("A clean turn", closing(ended(HI), 5000))
    row("A turn with a routine repair", closing(ended(ChatScript().answer("<think>Hm.</think>Hi")), 500))
    for size in (1, 400):
        turn = ended(LIMITED, HI, prompt=SOURCE[: size * 1000])
        row(f"A turn with a provider's error to blank, {size} KB request", closing(turn, 5))
    row("An event, with `--capture`", recording_of_an_event())
    observer = Observer(Memory())
    observer.closed(ended(HI))
    row("A scrape, with one combination of labels", seconds(lambda: exposition(observer)))
    for turn in [
        *(ended(HI, model=f"m{number}") for number in range(50)),
        *[ended(LIMITED), ended(LIMITED, HI)] * 1000,
    ]:
        observer.closed(turn)
    row("A scrape at the bound", seconds(lambda: exposition(observer)))
    row("A poll of the status page at the bound", seconds(lambda: dumps(status.overview(observer))))
    row("A search through 1,500 incidents", seconds(lambda: observer.incidents.search("nowhere")))
    spans, turn = Spans([]), ended(HI)
    row("A turn's two spans, before export", seconds(lambda: spans.record(turn, None), 200))


if __name__ == "__main__":
    main()
