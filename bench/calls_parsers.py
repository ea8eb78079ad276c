"""How many of the calls in vLLM's and llama.cpp's parser tests are lifted exactly, with no setting for the family.

Give it the unpacked source packages of vllm and llama-cpp-python. Each text is the whole reply of a model that answers
the proxy's question with YES. A tool whose schema the test does not give gets one with the types that the test expects.
"""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rig import command, llama_tests, vllm_tests
from rig.parser_cases import ExpectedCall, ParserCase
from support.call_turns import request_in, turn
from support.tellers import Said

#: For tests that are named after a format, a model that writes it.
MODELS = {"llama_json": "llama-3.1", "pythonic": "llama-3.2", "harmony": "gpt-oss", "phi4mini": "phi-4-mini"}
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def schema_for(values: list[Any], others: Any) -> dict[str, Any]:
    """Make a schema that allows the types of these values, and `others` for any further key."""
    schema: dict[str, Any] = {"type": sorted({_TYPES.get(type(value), "null") for value in values})}
    if objects := [value for value in values if isinstance(value, dict)]:
        keys = {key: None for one in objects for key in one}
        schema["properties"] = {key: schema_for([one[key] for one in objects if key in one], others) for key in keys}
        schema["required"] = [key for key in keys if all(key in one for one in objects)]
        schema["additionalProperties"] = others
    if items := [item for value in values if isinstance(value, list) for item in value]:
        schema["items"] = schema_for(items, others)
    return schema


def is_exact(expected: ExpectedCall, name: str, arguments: Any) -> bool:
    compared = arguments if expected.is_complete else {key: arguments.get(key) for key in expected.arguments}
    # Python takes True for 1.
    texts = (json.loads(json.dumps(one), parse_int=float) for one in (compared, expected.arguments))
    return name == expected.name and len({json.dumps(one, sort_keys=True) for one in texts}) == 1


def verdicts(case: ParserCase) -> tuple[list[str], list[Any]]:
    """Return `exact`, `text` or `wrong` for each call that the case expects, and the calls that the client got."""
    names = {call.name: [one.arguments for one in case.calls if one.name == call.name] for call in case.calls}
    # Markup may not say what type an argument has, of which the test says nothing either. JSON does.
    others = {} if case.text.lstrip().startswith(("{", "[")) else {"type": "string"}
    tools = {name: schema_for(values, others) for name, values in names.items()} | case.schemas
    request = request_in("chat", tools, model=MODELS.get(case.model, case.model))
    got = [(name, json.loads(text)) for _, name, text in turn("chat", Said(case.text, size=16), request=request).calls]
    if len(got) != len(case.calls):
        return ["wrong" if got else "text"] * len(case.calls), got
    return ["exact" if is_exact(call, *one) else "wrong" for call, one in zip(case.calls, got, strict=True)], got


def row_for(project: str, found: Iterable[ParserCase], lists_misses: bool) -> list[str]:
    counts = Counter[str]()
    for case in {(case.model, case.text): case for case in found}.values():
        each, got = verdicts(case)
        counts.update(each)
        if lists_misses and set(each) != {"exact"}:
            wanted = f"\n  expected {[(call.name, call.arguments) for call in case.calls]}\n  got {got}" if got else ""
            command.progress(
                f"{'WRONG' if got else 'text'} x{len(each)} {case.model} {case.place}: {case.text!r}{wanted}"
            )
    share = f"{counts['exact']} ({counts['exact'] / counts.total():.1%})"
    return [project, str(counts.total()), share, str(counts["text"]), str(counts["wrong"])]


async def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("vllm", type=Path, help="the folder of vllm's source package")
    parser.add_argument("llama", type=Path, help="the folder of llama-cpp-python's source package")
    parser.add_argument("--misses", action="store_true", help="list the cases that are not lifted exactly")
    options = parser.parse_args()
    files = sorted(
        file for part in ("tool_parsers", "parser") for file in (options.vllm / "tests" / part).rglob("test_*.py")
    )
    of_llama = list(llama_tests.cases(options.llama / "vendor/llama.cpp/tests/test-chat.cpp"))
    rows = [
        row_for("vLLM", (case for file in files for case in vllm_tests.cases(file)), options.misses),
        row_for("llama.cpp", filter(None, of_llama), options.misses),
    ]
    command.print_table(["Tests of", "Calls", "Exact", "Left as text", "Wrong"], rows)
    print(f"{of_llama.count(None)} of llama.cpp's {len(of_llama)} cases could not be read.")


if __name__ == "__main__":
    command.run(main())
