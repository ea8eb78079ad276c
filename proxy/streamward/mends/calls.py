"""Past tool calls that are not well formed."""

import re

from msgspec.structs import replace

from streamward.mends.history import History, Message, Part
from streamward.wire.jsonio import dumps, is_json, loads

_NOT_IN_A_NAME = re.compile("[^a-zA-Z0-9_-]")


def drop_empty(history: History) -> History:
    """`tool_calls: []`, and calls with no name. One that has arguments is given a name instead."""

    def named(part: Part) -> Part | None:
        if part.kind != "call" or part.name:
            return part
        return None if part.value in (None, "", "{}", {}) else replace(part, name="unnamed")

    def without_empty_list(message: Message) -> Message:
        return message.without_field("tool_calls") if message.fields.get("tool_calls") == [] else message

    return history.map_parts(named).map_messages(without_empty_list)


def clean_names(history: History) -> History:
    def clean(part: Part) -> Part:
        name = _NOT_IN_A_NAME.sub("_", part.name)[:64]
        return part if name == part.name else replace(part, name=name)

    return history.map_parts(clean)


def make_arguments_valid(history: History) -> History:
    """Broken arguments are quoted whole. To close them up would show the model a call that it never made."""

    def valid(part: Part) -> Part:
        if part.kind != "call" or part.free_form:
            return part
        given = part.value
        is_text = isinstance(given, str)
        parsed = loads(given.encode(errors="surrogatepass")) if is_text and is_json(given) else given
        if isinstance(parsed, dict) and is_text == history.text_arguments:
            return part
        if not isinstance(parsed, dict):
            parsed = {} if parsed is None or (is_text and not given.strip()) else {"invalid_arguments": given}
        return replace(part, value=dumps(parsed).decode() if history.text_arguments else parsed)

    return history.map_parts(valid)
