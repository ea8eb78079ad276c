"""What translation needs to know of both of OpenAI's APIs."""

from collections.abc import Iterable

from msgspec.structs import replace

from streamward.wire.conversation import Content, Conversation, Media, Tool, ToolResult
from streamward.wire.fields import get
from streamward.wire.jsonio import Json, as_dict, as_str
from streamward.wire.porting import LeftOut, effort_of, joined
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


def with_purpose(conversation: Conversation, data: Json, path: str) -> Conversation:
    """Returns the conversation with the description of the output format at `path` inside its schema."""
    output, purpose = conversation.output, as_str(get(data, f"{path}.description"))
    if not (purpose and output and output.schema):
        return conversation
    both = dict.fromkeys(filter(None, (purpose, as_str(output.schema.get("description")))))
    return conversation.but(output=replace(output, schema=output.schema | {"description": "\n\n".join(both)}))


def as_openai(conversation: Conversation, left_out: LeftOut) -> Conversation:
    """Returns the conversation with a level of effort for any way to ask for thinking.

    A schema stays strict only if it meets OpenAI's demands, which go further than Anthropic's.
    """
    tools, output = conversation.tools, conversation.output
    if loose := [tool for tool in tools if tool.is_strict and not is_exhaustive(tool.schema)]:
        left_out.note("strict")
        tools = tuple(tool.but(is_strict=False) if tool in loose else tool for tool in tools)
    if output and output.is_strict and not is_exhaustive(output.schema):
        left_out.note("strict")
        output = replace(output, is_strict=False)
    fitted = conversation.but(tools=tools, output=output)
    return fitted.with_settings(effort=effort_of(conversation), thinking=None, thinking_budget=None)


def lacks_word_for_json(conversation: Conversation, said: Iterable[Content]) -> bool:
    """Whether JSON mode is on and `said` does not mention JSON, for which OpenAI and DeepSeek refuse a request."""
    return bool(conversation.output and conversation.output.kind == "json") and "json" not in joined(said).lower()


def named(media: Media) -> Media:
    """Returns an attachment with a file name if it is a document, since OpenAI demands one."""
    return (
        media.but(filename="document.pdf") if media.kind == "document" and media.data and not media.filename else media
    )


def error_text(result: ToolResult, text: str) -> str:
    """Returns the text of a result. Neither API has a flag for a failed call, so the text must say that."""
    return f"Error: {text}" if result.is_error and "error" not in text[:20].lower() else text
