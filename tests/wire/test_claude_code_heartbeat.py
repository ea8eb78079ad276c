"""Claude Code counts pings as signs of life for only ten minutes."""

import pytest

from streamward.demo.script import stream
from streamward.wire.messages import MESSAGES
from support.simulation import simulate
from support.tellers import TELLERS, Said


@pytest.mark.parametrize(("client", "hears_more"), [("claude-cli/2.1.358 (external, cli)", True), ("Anthropic", False)])
def test_only_claude_code_hears_more_than_pings_while_a_call_is_held(client, hears_more):
    events = TELLERS["messages"].events(Said("Writing.", calls=(("write", '{"text": "' + "tide " * 8 + '"}'),)))
    request = {"model": "m", "max_tokens": 99, "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    reply = stream(events[:6], *([15.0, event] for event in events[6:]))
    wire = simulate(reply, request=request, dialect=MESSAGES, headers={"user-agent": client}).wire
    assert b"event: ping" in wire and wire.endswith(events[-1])
    assert (b'event: message_delta\ndata: {"type":"keep_alive"}' in wire) == hears_more
