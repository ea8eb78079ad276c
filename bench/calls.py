"""Tool calls: round trips, false calls, CPU, and the same replies through forge and LiteLLM."""

import json
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rig import command
from streamward.demo.script import split, stream
from support.tellers import TELLERS, Said

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rig.call_peers import beside_peers
from support.call_texts import FAMILIES, MARKUP, PLAIN, SHELL, shown_examples
from support.call_turns import LS, calling, guarded, request_in, round_trip, turn

_MENTION = re.compile(
    r"tool.calls?[>|｜]|<function=|invoke name=|DSML|\[TOOL_CALLS]|to=functions|<arg_key>|python_tag|START_ACTION"
    r'|action_start|tool_calls?.(?:begin|start|section)|\{"name": "\w+", "(?:arguments|parameters)"'
)
_POSSIBLE_NAME = re.compile(r'(?:name"?[=:] ?\\?"|function=|functions\.|call:|tool="|[>\]\[]\s*)([A-Za-z_]\w{1,40})')
_ELEMENT = re.compile(r'<(tool_call|function|invoke|｜DSML｜invoke)\b.{1,600}?</\1>|\{"name": .{1,300}\}', re.DOTALL)
_KINDS = (".py", ".md", ".rst", ".txt", ".jinja", "")


def round_trips(seeds: int) -> None:
    rows = []
    for name, strings in (("ordinary", PLAIN), ("with call markup inside strings", MARKUP)):
        got = Counter(round_trip(family, seed, strings) for family in FAMILIES for seed in range(1000, 1000 + seeds))
        rows.append([name, *(f"{count:,}" for count in (got.total(), got["exact"], got["text"], got["wrong"]))])
    command.print_table(["Values", "Replies", "Exact", "Left as text", "Wrong"], rows)


def passages(folders: list[Path]) -> Iterator[tuple[str, str]]:
    """Each passage that mentions call markup, to the end of its paragraph and to the end of its line."""
    for file in sorted(file for folder in folders for file in folder.rglob("*") if file.suffix in _KINDS):
        text = file.read_text(errors="replace") + "\n\n" if file.is_file() and file.stat().st_size < 500_000 else ""
        for end in sorted({text.find("\n", found.end()) for found in _MENTION.finditer(text)}):
            start = max(text.rfind("\n\n", 0, max(end - 1500, 0)), end - 6000, 0)
            yield text[start : text.find("\n\n", end)][:12_000], text[start:end]


def false_calls(folders: list[Path]) -> None:
    def calls_in(text: str, prompt: str = "Explain.") -> bool:
        # Every word that might name a tool is offered, and a call is demanded. So every format is in force, the model
        # is not asked, and only the tests of structure stand in the way.
        tools = {name: {"additionalProperties": {"type": "string"}} for name in _POSSIBLE_NAME.findall(text)}
        request = request_in("chat", tools | {"shell": SHELL}, prompt, tool_choice="required")
        answer, calls, _ = guarded(split(text, 64), request)
        assert calls or answer == text
        return bool(calls)

    found = list(passages(folders))
    paragraphs, lines = ({pair[at] for pair in found} for at in (0, 1))
    markup = {found[0]: text for text in paragraphs for found in _ELEMENT.finditer(text)}
    sets = {
        "Examples of every family in code, quotations and prose": [calls_in(text) for _, text in shown_examples()],
        "Passages of packages, to the paragraph's end": list(map(calls_in, paragraphs)),
        "The same, broken off after the line with the markup": list(map(calls_in, lines)),
        "The same, in a fence that is never closed": [calls_in(f"Here:\n````\n{text}") for text in lines],
        "Their markup alone, which the user's message quotes": [calls_in(cut, text) for cut, text in markup.items()],
        "Control: that markup with nothing round it, which should be lifted": list(map(calls_in, markup)),
    }
    command.print_table(
        ["Look-alikes", "Replies", "Lifted"],
        ([name, f"{len(got):,}", str(sum(got))] for name, got in sets.items()),
    )


def cost(rounds: int) -> None:
    tools = {f"tool_{number}": SHELL for number in range(29)} | {"shell": SHELL}
    words = random.Random(0).choices(Path(__file__).parents[1].joinpath("README.md").read_text().split(), k=400)
    long = ("shell", {"command": " ".join(words * 40)})
    replies = {
        "An answer of 400 words": Said(" ".join(words)),
        "A healthy call": calling(*LS),
        "A leaked call": Said(FAMILIES["qwen3-coder"]([LS])),
        f"A healthy call of {len(json.dumps(long)) // 1000} KB": calling(*long),
        "The same, leaked": Said(FAMILIES["qwen3-coder"]([long])),
    }
    rows = []
    for name, said in replies.items():
        reply, times = stream(TELLERS["chat"].events(said)), {"off": [], "on": []}
        for _ in range(rounds * (2 if len(reply.steps) > 5000 else 40)):
            for mode, taken in times.items():
                began = time.process_time()
                turn("chat", reply, request=request_in("chat", tools), guards={"tool_calls": mode, "repetition": False})
                taken.append(time.process_time() - began)
        rows.append([name, f"{len(reply.steps):,}", *(command.figure(min(taken) * 1e6) for taken in times.values())])
    command.print_table(["Reply, with 30 tools offered", "Events", "µs, tool_calls: off", "µs, on"], rows)


async def main() -> None:
    parser = command.parser(__doc__, parts=["trips", "false", "cost", "peers"])
    parser.add_argument("corpus", type=Path, nargs="*", help="folders of docs and source code about call formats")
    options = parser.parse_args()
    if "trips" in options.parts:
        round_trips(5 if options.quick else 150)
    if "false" in options.parts:
        false_calls(options.corpus)
    if "cost" in options.parts:
        cost(1 if options.quick else 3)
    if "peers" in options.parts:
        await beside_peers()


if __name__ == "__main__":
    command.run(main())
