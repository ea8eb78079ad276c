"""An agent that repeats its calls, turn after turn, is asked whether that helps. Polling and batch work are not."""

import json
from itertools import cycle, islice

import pytest

from streamward.demo.script import body, error, stream
from streamward.observe.account import account
from streamward.observe.metrics import exposition
from streamward.observe.observer import Observer
from streamward.turn.memory import Memory
from streamward.wire.conversation import Conversation, Message, Settings, TextContent, Tool, ToolCall, ToolResult
from streamward.wire.dialects import dialect_at
from support.native import FORMS
from support.simulation import SHARED, simulate
from support.tellers import TELLERS, Said
from support.watching import Scrape
from support.wire_tools import DIALECT, accumulated, request_in, text_and_calls

GREP, LIST, TEST = (("shell", json.dumps({"command": command})) for command in ("grep -n x a.py", "ls src", "pytest"))
LEAD_IN = "Let me search for it."


def history(steps):
    """`steps` holds a call with its result, or something that the user says."""
    messages = [Message.saying("user", "Find the error.")]
    for at, step in enumerate(steps):
        if isinstance(step, str):
            messages.append(Message("user", (TextContent(step),)))
            continue
        (name, arguments), result = step
        messages.append(Message("assistant", (ToolCall(f"call_{at}", name, arguments),)))
        messages.append(Message("tool", (ToolResult(f"call_{at}", (TextContent(result),)),)))
    return tuple(messages)


class Run:
    """One turn after `steps`, in which each attempt gets the next of `replies`."""

    def __init__(self, steps, *replies, name="chat", streamed=True, fields=None, **settings):
        teller, asked = TELLERS[name], Settings(model="m", streamed=streamed, max_tokens=999, store=False)
        tools = tuple(Tool(tool, schema={"type": "object"}) for tool in ("shell", "job_poll"))
        conversation = Conversation(messages=history(steps), tools=tools, settings=asked)
        request = request_in(name).codec.write(conversation)
        request["tools"] += (fields or {}).get("tools", [])

        def played(said):
            if not isinstance(said, Said):
                return said
            return stream(teller.events(said)) if streamed else body(teller.whole(said))

        self.result = result = simulate(*map(played, replies), request=request, dialect=DIALECT[name], **settings)
        self.requests, self.repairs = len(result.requests), result.turn.report.repairs - {"usage_estimated"}
        self._name, self._streamed = name, streamed

    @property
    def got(self):
        reply = accumulated(self._name, self.result.wire) if self._streamed else self.result.events[0]
        return text_and_calls(self._name, reply)


def calling(call, text="", id="one"):
    return Said(text, calls=(call,), id=id)


def as_read(call):
    return [(call[0], json.loads(call[1]))]


every_way = pytest.mark.parametrize(
    "way", [{"name": name, "streamed": streamed} for name in TELLERS for streamed in (True, False)], ids=str
)
STUCK = [(GREP, "(no output)")] * 8


@every_way
def test_the_ninth_lap_is_questioned_and_a_different_call_goes_out(way):
    turn = Run(STUCK, calling(GREP, LEAD_IN), calling(LIST, "I will list the files.", "two"), **way)
    text, calls = turn.got
    assert (calls, turn.repairs) == (as_read(LIST), {"correction", "lap_broken"})
    assert text == (f"{LEAD_IN}\n\n" if way["streamed"] else "") + "I will list the files."
    first, second = (one.json.get("messages") or one.json["input"] for one in turn.result.requests)
    assert second[: len(first)] == first and second[-1]["role"] == "user" and "8 times" in json.dumps(second[-1])


@every_way
def test_the_model_may_answer_in_words_instead(way):
    text, calls = Run(STUCK, calling(GREP), Said("It is not in that file.", id="two"), **way).got
    assert (text, calls) == ("It is not in that file.", [])


@every_way
def test_if_the_model_insists_its_first_reply_goes_on_marked(way):
    turn = Run(STUCK, calling(GREP, LEAD_IN), calling(GREP, "Yes, it is needed.", "two"), **way)
    assert (turn.got, turn.repairs, turn.requests) == ((LEAD_IN, as_read(GREP)), {"correction", "lap"}, 2)


def test_if_the_question_fails_the_call_goes_on_marked():
    turn = Run(STUCK, calling(GREP), error(500, "Down."))
    assert (turn.got, turn.requests) == (("", as_read(GREP)), 2) and "lap" in turn.repairs


def test_it_is_asked_again_at_each_doubling_and_marked_in_between():
    turns = {done: Run(STUCK[:1] * done, calling(GREP)) for done in (7, 8, 9, 12, 15, 16, 17, 24, 32)}
    assert [done for done, turn in turns.items() if turn.requests > 1] == [8, 16, 32]
    assert [done for done, turn in turns.items() if "lap" in turn.repairs] == list(turns)[1:]


def test_a_lap_may_have_several_steps():
    lap = [(GREP, "(no output)"), (LIST, "a.py"), (TEST, "1 failed")]
    asked = [
        done
        for done in (21, 23, 24, 25, 27, 36, 48)
        if Run(islice(cycle(lap), done), calling(lap[done % 3][0])).requests > 1
    ]
    assert asked == [24, 48]


@pytest.mark.parametrize(
    "result",
    [
        "Chunk ID: 9{0}f3c{0}\nWall time: 0.0{0}12 seconds\nProcess exited with code 1\nOutput:\n",
        "1 failed in 0.{0}3s",
        "Wall time: 1.{0} seconds\n" + "a line of the log\n" * 400 + "1 failed in 0.{0}3s",
        "2027-01-04T18:3{0}:11Z error: no such table (pid 44{0})",
        '{{"output": "", "metadata": {{"exit_code": 1, "duration_seconds": 0.{0}}}}}',
        "nothing<system-reminder>Reminder {0}</system-reminder>",
    ],
)
def test_results_that_differ_only_in_times_and_the_like_are_the_same(result):
    assert Run([(GREP, result.format(lap)) for lap in range(8)], calling(GREP)).requests == 2


def test_reworded_arguments_and_an_agents_own_notes_hide_no_lap():
    steps = [(("shell", f'{{ "description": "Try {lap}", "command": "grep -n x a.py"}}'), "") for lap in range(8)]
    steps.insert(5, "<system-reminder>\nKeep your list of tasks up to date.\n</system-reminder>")
    assert Run(steps, calling(GREP)).requests == 2


def shell(command):
    return "shell", json.dumps({"command": command})


POLL, SLEEP = ("job_poll", "{}"), shell("sleep 30")


@pytest.mark.parametrize(
    ("steps", "call"),
    [
        ([(POLL, "no")] * 8, POLL),
        ([(SLEEP, ""), (TEST, "no")] * 8, SLEEP),
        ([(TEST, '{"state": "queued"}')] * 8, TEST),
        ([(shell(f"mv {n}.txt done/"), "") for n in range(8)], shell("mv 8.txt done/")),
        ([(shell("queue pop"), f"item {n}, id 7f3a9c{n}e") for n in range(8)], shell("queue pop")),
        ([step for n in range(8) for step in ((TEST, "1 failed"), (shell(f"patch {n}"), ""))], TEST),
        ([*STUCK[:4], "Try it again.", *STUCK[:4]], GREP),
        ([*STUCK[:4], "<user_query>Try it again.</user_query>", *STUCK[:4]], GREP),
        (STUCK, LIST),
    ],
    ids=["polls", "sleeps", "not ready", "batch", "new results", "edits", "user", "tagged user", "moves on"],
)
def test_healthy_work_gets_no_extra_request_and_no_mark(steps, call):
    turn = Run(steps, calling(call))
    assert (turn.requests, turn.repairs) == (1, set())


def test_a_web_search_that_is_only_offered_does_not_stop_the_question():
    turn = Run(
        STUCK, calling(GREP), calling(LIST, id="two"), name="responses", fields={"tools": [{"type": "web_search"}]}
    )
    assert turn.got == ("", as_read(LIST))


@pytest.mark.parametrize("done", [8, 11])
def test_a_setting_ends_a_run_that_insists_with_an_error_that_is_not_retried(done):
    result = Run(STUCK[:1] * done, calling(GREP), guards={"laps": "stop"}, streamed=False).result
    assert (result.error["code"], len(result.requests), result.headers["x-should-retry"]) == ("repetition", 2, "false")
    assert Run(STUCK, calling(GREP), calling(LIST), guards={"laps": "stop"}).got == ("", as_read(LIST))


@pytest.mark.parametrize(
    ("settings", "repairs"),
    [
        ({"guards": {"laps": "off"}}, set()),
        ({"guards": {"tool_calls": "live"}}, {"lap"}),
        ({"mode": "observe"}, set()),
    ],
)
def test_nothing_is_asked_where_the_guard_is_off_or_cannot_hold_the_call(settings, repairs):
    turn = Run(STUCK, calling(GREP), **settings)
    assert (turn.got, turn.requests, turn.repairs) == (("", as_read(GREP)), 1, repairs)


@pytest.mark.parametrize("form", [form for form in FORMS if form.name != "generate"], ids=str)
def test_ollamas_and_geminis_own_apis_are_guarded_too(form):
    stuck, other = ("run", '{"cmd": "grep x"}'), ("run", '{"cmd": "ls"}')
    plain = form.request(tools=True)
    codec = dialect_at(form.path.partition("?")[0]).request(b"", plain, form.path).codec
    request = codec.write(codec.read(plain).with_messages(history([(stuck, "(no output)")] * 8)))
    heard = form.heard(form.turn(calling(stuck), calling(other), request=request))
    assert "lap_broken" in heard.mark["repairs"] and len(heard.calls) == 1 and "ls" in str(heard.calls)


def test_a_lap_is_counted_and_is_an_incident_that_says_what_to_do():
    observer = Observer(Memory())
    insists, stops = Run(STUCK, calling(GREP)), Run(STUCK, calling(GREP), guards={"laps": "stop"})
    for turn in (Run(STUCK, calling(GREP), calling(LIST)), insists, stops):
        observer.closed(turn.result.turn)
    metrics = Scrape(exposition(observer)[0].decode())
    assert metrics.by("streamward_laps_total", "result") == {"broken": 1, "went_on": 1, "stopped": 1}
    assert metrics.sum("streamward_loops_total") == 0
    assert all("stuck" in account(turn.result.turn)["advice"] for turn in (insists, stops))
    assert account(insists.result.turn)["done"] == ["agent is repeating its calls"]


def test_no_recorded_exchange_gets_an_extra_request_for_a_lap_or_its_format():
    if not (file := SHARED / "recordings" / "exchanges.jsonl").exists():
        pytest.skip("The recordings are not here.")
    played = 0
    for row in map(json.loads, file.read_text().splitlines()):
        if row["status"] == 200:
            request, dialect = json.loads(row["request"]), dialect_at(row["path"].partition("?")[0])
            reply = (stream if request.get("stream") else body)(row["body"].encode())
            report = simulate(reply, request=request, dialect=dialect).turn.report
            assert not {"lap", "lap_broken", "json_invalid"} & report.repairs, row["file"]
            assert not {"lap", "invalid-json"} & {attempt.rule for attempt in report.attempts}, row["file"]
            played += 1
    assert played > 600
