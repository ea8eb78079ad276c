"""`streamward demo`."""

import io
import re
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest
from rich.console import Console

from streamward.demo import scenes
from streamward.demo.scenes import SCENES, TIDES
from streamward.demo.show import show
from support.processes import finished, invoke, started
from support.watching import Watcher


async def test_the_demo_passes_when_piped_and_takes_no_outbound_proxy(tmp_path, provider):
    outbound = provider.url.removesuffix("/v1")
    status, out, err = await finished(tmp_path, "demo", HTTP_PROXY=outbound, all_proxy=outbound, STREAMWARD_TOKEN="x")
    assert (status, err, provider.requests) == (0, "", [])
    assert f"{len(SCENES)} of {len(SCENES)} scenes came out as they should" in out
    assert max(map(len, out.splitlines())) <= 80
    assert "\x1b" not in out
    left, right = (
        " ".join(" ".join(line.split("│")[side] for line in out.splitlines() if "│" in line).split()) for side in (1, 2)
    )
    assert TIDES in right
    assert TIDES not in left


async def test_on_a_wide_terminal_a_scene_is_drawn_in_colour():
    console = Console(
        file=io.StringIO(), width=120, force_terminal=True, color_system="standard", record=True, _environ={}
    )
    assert await show(SCENES[1:2], console)
    assert "\x1b[32m" in console.file.getvalue()
    assert {len(border) for border in re.findall("╭.*╮", console.export_text())} == {110}


@pytest.mark.parametrize("side", ["direct", "proxied"])
def test_a_scene_that_comes_out_wrong_fails_the_demo(side, monkeypatch):
    monkeypatch.setattr(scenes, "SCENES", [replace(SCENES[4], **{side: getattr(SCENES[0], side)})])
    result = invoke("demo")
    assert result.exit_code == 1
    assert "NOT AS EXPECTED" in result.output


def test_serving_to_other_machines_takes_a_token():
    result = invoke("demo", "--serve", "--host", "0.0.0.0")
    assert result.exit_code == 1
    assert result.output.startswith("Error: 0.0.0.0 can be reached from other machines")


async def test_serve_keeps_traffic_running_until_it_is_stopped(tmp_path, http):
    async with started(tmp_path, "demo", "--serve", "--port", 0) as demo:
        url = (await demo.says(r"(http://\S+)/streamward/"))[1]
        await demo.says("mended", on="stderr")
        status = await Watcher(http, SimpleNamespace(url=url)).json("/streamward/status")
        assert status["streams"]
        assert status["incidents"]
        demo.process.send_signal(signal.SIGINT)
        code, out, _ = await demo.ended()
    assert code == 0
    assert "streamward guarded" in out
