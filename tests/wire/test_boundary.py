"""No code outside `wire/` knows a dialect's JSON keys. The import contract keeps its packages out."""

import ast
import re
from pathlib import Path

import streamward
from streamward.wire.dialects import DIALECTS

SOURCE = Path(streamward.__file__).parent
#: The demo plays providers, so it must speak their APIs.
EXEMPT = ("wire", "demo")
OF_MESSAGES_AND_REPLIES = {
    *("messages", "contents", "instructions", "role", "content", "parts", "tools", "temperature", "choices", "delta"),
    *("candidates", "tool_calls", "tool_call_id", "tool_use", "tool_result", "tool_use_id", "function_call", "call_id"),
    *("function_call_output", "item_reference", "encrypted_content", "input_schema", "image_url", "functionCall"),
    *("finish_reason", "stop_reason", "finishReason", "done_reason", "completion_tokens"),
}
#: The names of two mends, which some servers have as fields too.
OWN_NAMES = {"thinking_budget", "thinking_blocks"}
#: The same words, where they are no key of an API.
OTHER_SENSES = {
    ("guards/tool_calls/flaws.py", "tool_calls"),  # the guard's name
    ("guards/tool_calls/gate.py", "tool_calls"),
    ("guards/tool_calls/grammar.py", "tool_call_id"),  # what a model writes in a call that it leaks as text
}


def keys_of_dialects():
    """Of the fields that the codecs list, those that are no ordinary word."""
    paths = set()
    for dialect in DIALECTS:
        greeting = dialect.greeting("m", streamed=False)
        codec = dialect.request(b"", greeting, dialect.path_for("m", streamed=False)).codec
        paths |= {*codec.fields.known, *codec.fields.optional, *codec.fields.notes}
        paths |= {path for each in codec.setting_paths.values() for path in each}
    return OF_MESSAGES_AND_REPLIES | {key for path in paths for key in path.split(".") if re.search("[_A-Z]", key)}


def keys_in(source, keys):
    constants = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    texts = (value.decode("latin-1") if isinstance(value, bytes) else value for value in constants)
    words = (word for text in texts if isinstance(text, str) and " " not in text for word in re.split('[.":]', text))
    return keys.intersection(words)


def test_the_search_finds_a_key_in_a_string_a_path_or_bytes():
    source = """data["tool_choice"], get(data, "thinking.budget_tokens"), b'"role":' in body, "the tools it has" """
    assert keys_in(source, keys_of_dialects()) == {"tool_choice", "budget_tokens", "role"}


def test_no_code_outside_wire_names_a_dialects_key():
    keys, files = keys_of_dialects() - OWN_NAMES, (file.relative_to(SOURCE) for file in SOURCE.rglob("*.py"))
    outside = [file for file in files if file.parts[0] not in EXEMPT]
    found = {(file.as_posix(), key) for file in outside for key in keys_in((SOURCE / file).read_text(), keys)}
    assert found - OTHER_SENSES == set()
