"""What translation needs to know of both of OpenAI's APIs."""

from typing import Any

from msgspec.structs import replace

from streamward.wire.conversation import Conversation, Media, Tool, ToolResult
from streamward.wire.jsonio import as_dict, as_str
from streamward.wire.porting import LeftOut, effort_of
from streamward.wire.schemas import is_exhaustive


def with_grammars(conversation: Conversation) -> Conversation:
    """Returns the conversation with the grammar of each free-form tool in its description, where any model sees it."""

    def described(tool: Tool) -> Tool:
        if tool.members:
            return tool.but(members=tuple(map(described, tool.members)))
        if tool.kind != "free_form":
            return tool
        form = as_dict((as_dict(tool.extra.get("custom")) or tool.extra).get("format"))
        form = as_dict(form.get("grammar")) or form
        if not (grammar := as_str(form.get("definition"))):
            return tool
        rule = f"The text must fit this {as_str(form.get('syntax'))} grammar:\n{grammar}"
        return tool.but(description=f"{tool.description}\n\n{rule}".lstrip())

    return conversation.but(tools=tuple(map(described, conversation.tools)))


def as_openai(conversation: Conversation, left_out: LeftOut) -> Conversation:
    """Returns the conversation with a level of effort for any way to ask for thinking, and with no cache marks.

    A schema stays strict only if it meets OpenAI's demands, which go further than Anthropic's.
    """

    def fitted(piece: Any) -> Any:
        if piece.cache_mark:
            left_out.note("cache_marks")
            piece = piece.but(cache_mark=None)
        if type(piece) is Tool and piece.is_strict and not is_exhaustive(piece.schema):
            left_out.note("strict")
            return piece.but(is_strict=False)
        if type(piece) is Media and piece.kind == "document" and piece.data and not piece.filename:
            return piece.but(filename="document.pdf")
        return piece

    if (output := conversation.output) and output.is_strict and not is_exhaustive(output.schema):
        left_out.note("strict")
        conversation = conversation.but(output=replace(output, is_strict=False))
    effort = effort_of(conversation)
    return conversation.map_pieces(fitted).with_settings(effort=effort, thinking=None, thinking_budget=None)


def error_text(result: ToolResult, text: str) -> str:
    """Returns the text of a result. Neither API has a flag for a failed call, so the text must say that."""
    return f"Error: {text}" if result.is_error and "error" not in text[:20].lower() else text
