"""What the observer keeps does not grow with the number of models, keys, paths and ids that it has seen."""

import gc
import sys
from types import FunctionType, ModuleType

from streamward.demo.script import error
from streamward.observe import status
from streamward.observe.incidents import ROOMS, Capacity
from streamward.observe.observer import Observer
from streamward.observe.passed import PassedRequest
from streamward.turn.memory import Memory
from support.simulation import ask, chat, config_of, simulate


def size_of(root):
    """The bytes of all the data that can be reached from `root`."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        if id(item := waiting.pop()) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            total += sys.getsizeof(item)
            waiting += gc.get_referents(item)
    return total


def test_memory_reaches_a_plateau(monkeypatch):
    monkeypatch.setattr("streamward.observe.incidents.ROOMS", dict.fromkeys(ROOMS, Capacity(10, 5)))
    monkeypatch.setattr("streamward.observe.incidents.QUIET_TURNS_KEPT", 10)
    observer, endpoint, sizes = Observer(Memory()), config_of().endpoints[0], []
    for start in (1000, 1100, 1200):
        for number in range(start, start + 100):
            request, headers = ask(model=f"model-{number}"), {"Authorization": f"Bearer key-{number}-0000"}
            for reply in (chat.answer("Hi"), error(400, f"No {number}.", f"code_{number}", x_request_id=f"r{number}")):
                observer.opened(turn := simulate(reply, request=request, headers=headers).turn)
                observer.open_incidents()
                observer.closed(turn)
            observer.passed(PassedRequest(f"{number:016}", "GET", f"/{number}", headers, endpoint, b""), 404, b"No.")
            observer.refused(f"{number:016}", 400, "invalid_json", f"At {number}.")
        status.overview(observer)
        sizes.append(size_of(observer))
    assert sizes[2] - sizes[1] < 1000, sizes
