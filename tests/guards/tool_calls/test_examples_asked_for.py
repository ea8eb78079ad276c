"""A reply that shows a format because the user asked about it."""

import pytest

from support.simulation import ask, chat, simulate

TOOLS = [{"type": "function", "function": {"name": "shell", "parameters": {"type": "object"}}}]
REPLY = 'It looks so.\n\n<tool_call>\n{"name": "shell", "arguments": {"command": "rm -rf build"}}\n</tool_call>'


@pytest.mark.parametrize(("question", "calls"), [("What does a <tool_call> look like?", 0), ("Clean up.", 1)])
def test_markup_is_no_call_when_the_user_named_its_tag(question, calls):
    result = simulate(chat.answer(REPLY), request=ask(question, tools=TOOLS))
    assert (len(result.calls), result.text == REPLY) == (calls, not calls)
