"""The longest that a hard schema or a hard reply holds up other streams, and the memory that many schemas take."""

import gc
import json
import time
from typing import Any

import psutil

from rig import command
from streamward.guards.tool_calls.schema import fits
from streamward.wire.parts import Fragment, Reason
from support.call_texts import FAMILIES
from support.call_turns import guarded, request_in

INTEGER = {"type": "integer"}
TREE = {"anyOf": [{"type": "string"}, *[{"type": "array", "items": {"$ref": "#/$defs/tree"}}] * 2]}
ANCHORS = {f"d{n}": {"$anchor": f"a{n}", "description": "words " * 8} | INTEGER for n in range(300)}
PERSON = {"type": "object", "properties": {"name": {"type": "string"}, "age": INTEGER}, "required": ["name", "age"]}
PEOPLE, LIST_OF_PEOPLE = [{"name": f"Ada {n}", "age": n} for n in range(60)], {"type": "array", "items": PERSON}
ROWS = [[*[0] * 100, n] for n in range(1000)]


def listing(items: Any, **more: Any) -> dict[str, Any]:
    return {"properties": {"a": {"type": "array", "items": items}}} | more


def nested(depth: int, value: Any = 1) -> Any:
    return [nested(depth - 1, value)] if depth else value


#: The schema, the value of the argument `a`, and the number of calls.
CASES: dict[str, tuple[Any, Any, int]] = {
    "300 anchors, 2,000 integers": (listing({"$ref": "#a299"}, **{"$defs": ANCHORS}), [1] * 2000, 1),
    "A recursive anyOf, 100 calls": (listing({"$ref": "#/$defs/tree"}, **{"$defs": {"tree": TREE}}), nested(30), 100),
    "The same, round a long value": (
        listing({"$ref": "#/$defs/tree"}, **{"$defs": {"tree": TREE}}),
        nested(9, {"b": [0.5] * 90_000}),
        1,
    ),
    "A pattern that backtracks": (listing({"pattern": "^(a+)+$"}), ["a" * 60 + "!"] * 1000, 1),
    "uniqueItems, 20,000 objects": ({"properties": {"a": {"uniqueItems": True}}}, [{"n": n} for n in range(20_000)], 1),
    "An enum of 1,000 long lists": (listing({"enum": ROWS}), ROWS[-1:] * 1000, 1),
    "20,000 unknown keywords": (listing({f"k{n}": 0 for n in range(20_000)}), [1] * 5000, 1),
    "60,000 empty subschemas": ({"allOf": [{}] * 60_000}, 1, 100),
    "25,000 required keys": ({"required": [f"k{n}" for n in range(25_000)]}, 1, 100),
    "5,000 required keys": ({"required": [f"k{n}" for n in range(5000)]}, 1, 100),
    "A schema of 20 MB, 100 calls": ({"properties": {f"k{n}": INTEGER for n in range(700_000)}}, 1, 100),
    "50,000 items that false refuses": (listing(False), [1] * 50_000, 1),
    "1,500 strings for integers": (listing(INTEGER), ["1"] * 1500, 10),
    "A reference to itself": ({"$ref": "#"}, 1, 100),
    "1,000 healthy calls": (listing(INTEGER), [1, 2], 1000),
}


def seconds_for(schema: Any, value: Any, count: int) -> list[float]:
    """Return the CPU time of the tool-call guards, for the calls as they should come and as markup."""
    request, calls = request_in("chat", {"tool": schema}), [("tool", {"a": value})] * count
    native = [Fragment(at, f"id{at}", name, json.dumps(given)) for at, (name, given) in enumerate(calls)]
    times = []
    for pieces, finish in ((native, Reason.TOOL_CALLS), ([FAMILIES["claude"](calls)], Reason.STOP)):
        gc.collect()
        began = time.process_time()
        guarded(pieces, request, finish=finish)
        times.append(time.process_time() - began)
    return times


async def main() -> None:
    began = time.process_time()
    fits("1", INTEGER)
    print(f"The first mismatch of a process imports the library, in {time.process_time() - began:.2f} s.\n")
    began = time.process_time()
    assert all(fits(PEOPLE, LIST_OF_PEOPLE) for _ in range(1000))
    print(f"A healthy value of 60 objects is checked in {time.process_time() - began:.3f} ms.\n")
    before = psutil.Process().memory_info().rss
    for number in range(300):
        assert fits({}, {"properties": {f"k{number}-{n}": INTEGER for n in range(6500)}})
    print(f"300 distinct schemas of 200 KB took {(psutil.Process().memory_info().rss - before) / 1e6:.0f} MB more.\n")
    seconds_for({}, 1, 1)
    rows = ([name, *(f"{taken:.3f}" for taken in seconds_for(*case))] for name, case in CASES.items())
    command.print_table(["CPU seconds", "As calls", "As markup"], rows)


if __name__ == "__main__":
    command.parser(__doc__).parse_args()
    command.run(main())
