"""Claude Code counts pings as signs of life for only ten minutes."""

import pytest

from streamward.demo.script import stream
from streamward.wire.messages import MESSAGES
from support.simulation import simulate
from support.tellers import TELLERS, Said

CLAUDE_CODE = "claude-cli/2.1.358 (external, cli)"


@pytest.mark.parametrize(
    ("client", "pause", "hears_more"),
    [(CLAUDE_CODE, 20.0, True), (CLAUDE_CODE, 10.0, False), ("Anthropic", 20.0, False)],
)
def test_only_claude_code_hears_more_than_pings_and_only_as_its_watchdog_runs_out(client, pause, hears_more):
    events = TELLERS["messages"].events(Said("Writing.", calls=(("write", '{"text": "' + "tide " * 25 + '"}'),)))
    request = {"model": "m", "max_tokens": 99, "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    reply = stream(events[:6], *([pause, event] for event in events[6:]))
    result = simulate(reply, request=request, dialect=MESSAGES, headers={"user-agent": client})
    assert b"event: ping" in result.wire and result.wire.endswith(events[-1])
    times = [at for at, data in result.writes if b'event: message_delta\ndata: {"type":"keep_alive"}' in data]
    assert 500 < times[0] < 600 if hears_more else not times
