"""The check that a rewritten request still holds all that the client sent."""

import copy

import pytest

from streamward.wire.chat.codec import ChatCodec
from streamward.wire.fields import without
from streamward.wire.losses import losses

IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
SCHEMA = {"$ref": "#/$defs/a", "$defs": {"a": {"anyOf": [{"properties": {"path": {}}}]}}}
REQUEST = {
    "messages": [
        {"role": "system", "content": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]},
        {"role": "user", "content": [{"type": "text", "text": "One.\nTwo."}, IMAGE, {"type": "new"}], "parts": ["x"]},
        {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [{"function": {"arguments": '{"a": 1}'}}]},
        {"role": "tool", "content": "a.py"},
    ],
    "tools": [{"function": {"name": "ls", "parameters": SCHEMA}}, {"function": {"name": "rm"}}],
    "stop": ["END"],
    "tool_choice": "required",
}


def lost(after):
    return losses(ChatCodec().read(REQUEST), ChatCodec().read(after))


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        (("messages", 0, "content", 0, "cache_control"), "cache mark"),
        (("messages", 1, "content", 0), "text"),
        (("messages", 1, "content", 1), "attachment"),
        (("messages", 1, "content", 2), "unknown"),
        (("messages", 1, "parts"), "unknown"),
        (("messages", 2, "reasoning_content"), "reasoning"),
        (("messages", 2, "tool_calls", 0, "function", "arguments"), "call"),
        (("messages", 3), "text"),
        (("tools", 0, "function", "parameters", "$defs"), "parameter"),
        (("tools", 1), "tool"),
        (("stop",), "contract"),
        (("tool_choice",), "contract"),
    ],
)
def test_each_kind_of_loss_is_named(path, kind):
    node = after = copy.deepcopy(REQUEST)
    for key in path[:-1]:
        node = node[key]
    del node[path[-1]]
    assert lost(after) == {kind}


def test_texts_may_be_joined_and_a_result_may_become_text():
    system, user, assistant, _ = REQUEST["messages"]
    said = [*system["content"], {"type": "text", "text": "One.\nTwo.\n\n[Output]\na.py"}, *user["content"][1:]]
    assert lost(REQUEST | {"messages": [without(user, "content") | {"content": said}, assistant]}) == set()
