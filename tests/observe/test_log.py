"""The log, and what must stay out of it and of every page."""

import asyncio
import io
import json
import logging
import os
import re
import signal
import threading
from types import SimpleNamespace

import pytest

from streamward.demo.script import RESET, Reply, error, stream
from streamward.observe import log
from streamward.observe.observer import Observer
from streamward.turn.memory import Memory
from streamward.wire import sse
from support.processes import PATIENCE, STREAMWARD, environment, gated, started, until
from support.simulation import chat, simulate
from support.watching import Watcher

SECRET = "zq7secret"


def watcher_at(http, base_url):
    return Watcher(http, SimpleNamespace(base_url=base_url, url=base_url.removesuffix("/v1")))


def logged(form, *results):
    log.configure(form, out := io.StringIO())
    for result in results:
        Observer(Memory()).closed(result.turn)
    log.flush()
    return out.getvalue().splitlines()


def test_an_incident_is_one_line_and_a_clean_turn_is_none():
    mended = simulate(error(429, "Slow down.", "rate_limit_exceeded"), chat.answer("Hi"))
    mended.turn.report.model = mended.turn.report.attempts[0].model = "m\n\x1b[2J"
    [line] = logged("text", simulate(chat.answer("Hi")), mended)
    told = r"main 429 rate_limit \(rule rate-code, code rate_limit_exceeded\) -> main/m 200 ok \[retried\]"
    assert re.fullmatch(rf"\d\d:\d\d:\d\d 0123456789abcdef mended m\ufffd\ufffd\[2J \d\.\ds: {told}", line)


def test_a_librarys_error_is_logged_without_the_data_that_it_quotes():
    log.configure("json", out := io.StringIO())
    logging.getLogger("asyncio").error("Task failed\nfuture: %s", SECRET, exc_info=ValueError(SECRET))
    log.flush()
    assert json.loads(out.getvalue())["message"].startswith("asyncio: Task failed (ValueError")
    assert SECRET not in out.getvalue()


@pytest.mark.parametrize("blocking", [True, False])
def test_lines_that_a_blocked_pipe_cannot_take_are_counted_and_told_of(blocking):
    reading, writing = os.pipe()
    os.set_blocking(writing, blocking)
    written = told = 0
    with os.fdopen(reading) as reader, os.fdopen(writing, "w") as writer:
        log.configure("text", writer)
        for _ in range(8000):
            log.logger.info("x" * 100)
        threading.Thread(target=log.flush).start()
        while written + told < 8000:
            word = reader.readline().split()[1]
            written, told = (written + 1, told) if word == "x" * 100 else (written, told + int(word))
    assert told == log.dropped_lines() == 8000 - written > 0


async def test_json_lines_come_through_a_pipe_one_by_one_with_the_request_id(tmp_path, provider, http):
    provider.play(error(400, "No."))
    async with started(tmp_path, "serve", "--upstream", provider.url, "--port", 0, "--log-format", "json") as proxy:
        watcher = watcher_at(http, await proxy.base_url())
        for _ in range(2):
            request_id = await watcher.turn()
            line = json.loads((await proxy.says(".+", on="stderr"))[0])
            assert (line["request_id"], line["level"], line["error"]) == (request_id, "warning", "bad_request")
            assert [(one["upstream"], one["status"]) for one in line["attempts"]] == [("main", 400)]


async def test_a_log_that_nobody_reads_stalls_no_stream_and_no_exit(tmp_path, provider, http):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writing, b"x")
    os.set_blocking(writing, True)
    provider.play(chat.answer("<think>Hm.</think>Hi"))
    command = (*STREAMWARD, "serve", "--upstream", provider.url, "--port", "0")
    process = await asyncio.create_subprocess_exec(*command, env=environment(tmp_path), stdout=-1, stderr=writing)
    try:
        async with asyncio.timeout(PATIENCE):
            watcher = watcher_at(http, (await process.stdout.readline()).split()[-1].decode())
            for _ in range(20):
                await watcher.turn()
            assert (await watcher.scrape()).by("streamward_turns_total", "outcome") == {"mended": 20}
            process.send_signal(signal.SIGTERM)
            assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
        os.close(reading)
        os.close(writing)


@pytest.mark.parametrize("form", ["text", "json"])
async def test_no_key_prompt_or_answer_is_in_a_log_metric_or_page(form, provider, http, start_proxy):
    log.configure(form, out := io.StringIO())
    upstreams = {"main": {"url": f"{provider.url}?key={SECRET}", "api_key_env": "KEY"}}
    watcher = Watcher(http, await start_proxy({"KEY": f"sk-{SECRET}"}, upstreams=upstreams))
    said, gate = [chat.opening(), *chat.text(f"The answer is {SECRET}.", 99)], asyncio.Event()
    faults = [
        error(401, f"Incorrect API key: {SECRET}", SECRET),
        error(500, SECRET),
        stream(said, sse.encode({"error": {"message": SECRET, "type": SECRET}})),
        stream(said, f"data: {{{SECRET}\n\n".encode()),
        stream(said, 0.01, RESET),
        stream(chat.opening(), chat.call(SECRET, f'{{"{SECRET}'), chat.ending("tool_calls")),
        stream(chat.opening(), chat.text(f"{SECRET} " * 3000, 3000)),
        chat.answer(f"<think>{SECRET}</think>{SECRET}", 99),
    ]
    for fault in faults:
        provider.play(fault)
        await watcher.turn({"Authorization": f"Bearer {SECRET}"}, content=SECRET, user=SECRET)
    for path in ("/v1/chat/completions", f"/streamward/{SECRET}?key={SECRET}"):
        async with http.post(watcher.server.url + path, data=f'{{"messages": {SECRET}') as response:
            assert response.status in (400, 405)
    provider.play(Reply(gated(said, chat.ending(), gate)))
    turn = asyncio.create_task(watcher.turn(content=SECRET))
    await watcher.stream(state="streaming")
    shown = [await watcher.text(path) for path in ("/metrics", "/streamward/status", "/streamward/streams")]
    gate.set()
    await turn
    await until(lambda: out.getvalue().count("\n") == len(faults) + 2)
    assert SECRET not in "".join([*shown, out.getvalue(), watcher.server.observer.summary()])
