"""A continuation that goes back over the delivered text does not fit, and one that rightly repeats does."""

import json
import random

import pytest

from streamward.demo.script import HANG, RESET, ChatScript, stream
from streamward.turn.resume.join import Misfit
from streamward.turn.resume.repeats import RepeatWatch
from support.models import obedient, quote_in
from support.simulation import ask, chat, simulate

again = ChatScript("chatcmpl-again")

STEPS = """To move the data:

1. Stop the workers that write to the orders table.
2. Run `ALTER TABLE orders ADD COLUMN region text`.
3. Copy the old values across in batches of a thousand.
4. Start the workers again, one at a time.
5. Drop the old column after a week.
"""
TABLE = """The capitals, with the number of people who live in each of them at the last count that was published:

| City | Country | People |
|---|---|---|
| Oslo | Norway | 709,000 |
| Lisbon | Portugal | 545,000 |
| Vienna | Austria | 1,980,000 |
| Tallinn | Estonia | 454,000 |
| Dublin | Ireland | 592,000 |
"""
PROSE = (
    "Bread rises because yeast turns sugar into gas. The stretchy gluten around each bubble holds that gas in. "
    "Heat then sets the walls, and the loaf keeps its shape. A cold rise is slower and gives more flavour. "
    "Salt slows the yeast down as well. "
)
SCRIPT = """Run this:

```sql
-- 1. Keep a copy
CREATE TABLE orders_backup AS SELECT * FROM orders;
-- 2. Raise the prices
UPDATE orders SET price = price * 1.1 WHERE region = 'north';
-- 3. Record it
INSERT INTO changes (what) VALUES ('prices raised in the north');
COMMIT;
```
"""
CHINESE = (
    "长城是中国古代修建的一项规模浩大的军事防御工程。它的历史可以追溯到两千多年前的春秋战国时期。"
    "秦始皇统一六国以后把各国的城墙连接了起来。今天人们看到的长城大多是明朝时候重新修建的。每年都有许多游客前来参观。"
)

CHORUS = "Row, for the tide is turning,\nRow for the lamp on the harbour wall,\nRow while the light is burning.\n"
VERSES = (
    "We left the quay with the morning bell,\nOur nets were dry and our hearts were high.\n",
    "The wind came round and the waves grew tall,\nWe lost the mast and we lost the sky.\n",
    "Now there is bread, and a fire, and ale,\nAnd no one asks us the reason why.\n",
)
HANDLER = """def {0}(request):
    user = authenticate(request.headers["Authorization"])
    if user is None:
        raise PermissionError("Sign in before you use this page.")
    return {0}_page(user)

"""
INSTALL = """## On {0}

1. Download the installer from the releases page.
2. Open it with {1}, and accept the licence.
3. Restart your terminal, so that it finds the program.

**Note:** this step needs the rights of an administrator.

| Setting | Default value | What it is for |
|---|---|---|
| home | the {0} home folder | where {0} keeps the files |

"""
LOAD = """def load(request):
    user = request.session.get("user_id")
    items = items_for(user, limit=100)
{0}    return render(items)
"""
BEFORE, AFTER = LOAD.format(""), LOAD.format("    log(items)\n")
RECORD = {"active": True, "roles": ["reader", "writer"], "address": {"country": "United States of America"}}
ITEM = '  <li class="nav-item nav-item-large">\n    <a class="nav-link" href="#">\n      {0}\n    </a>\n  </li>\n'
SETUP = (
    "## {0}\n\n1. Open the terminal application on your machine.\n2. Run {1} install foo, and wait.\n3. Log out.\n\n"
)
PLANS = """These are the prices in {0}:

| Plan | Price | Support |
|---|---|---|
| Free, for a hobby | none | the forum only |
| Pro | ten {1} a month | by email, within a working day |

"""
HEALTHY = {
    "an edit": f"app.py\n<<<<<<< SEARCH\n{BEFORE}=======\n{AFTER}>>>>>>> REPLACE\n",
    "before and after": f"Before:\n\n```python\n{BEFORE}```\n\nAfter:\n\n```python\n{AFTER}```\n\nThat is all.",
    "like records": json.dumps([{"name": name} | RECORD for name in ("Ann", "Bob", "Cy")], indent=2),
    "like elements": "<ul>\n" + "".join(map(ITEM.format, ("Home", "About", "Shop"))) + "</ul>",
    "like steps": SETUP.format("macOS", "brew") + SETUP.format("Linux", "apt"),
    "like tables": PLANS.format("America", "dollars") + PLANS.format("Europe", "euros"),
    "a refrain": "".join(f"{verse}\n{CHORUS}\n" for verse in VERSES),
    "a labelled refrain": "".join(f"[Verse]\n{verse}\n[Chorus]\n{CHORUS}\n" for verse in VERSES),
    "boilerplate": "Here they are:\n\n```python\n" + "".join(map(HANDLER.format, ("orders", "bills", "help"))) + "```",
    "like sections": INSTALL.format("macOS", "Finder") + INSTALL.format("Windows", "Explorer"),
    "like rows": "| Day | State |\n|---|---|\n" + "".join(f"| {n} | All systems were running |\n" for n in range(12)),
}


def cut(text):
    return stream(chat.opening(), chat.text(text), RESET)


def goes_back(answer, to):
    """A model that ends the sentence in which it was cut, and then writes its answer from `to` on."""

    def reply(request):
        said = obedient(answer, request) if quote_in(request) else ""
        tip = len(quote_in(request) or "")
        ends = [at + len(end) for end in ("\n", ". ", "。") if (at := said.find(end, tip - len(end))) >= 0]
        return again.answer(said[: min(ends, default=0)] + answer[answer.index(to) :])

    return reply


@pytest.mark.parametrize(
    ("answer", "cut_before", "back_to"),
    [
        (STEPS, "again, one", "To move"),
        (STEPS, "again, one", "2. Run"),
        (STEPS, "again, one", "4. Start"),
        (TABLE, "454,000", "| City"),
        (TABLE, "454,000", "| Lisbon"),
        (PROSE, "more flavour", "Bread"),
        (PROSE, "more flavour", "Heat"),
        (SCRIPT, "in the north", "-- 2."),
        (SCRIPT, "in the north", "UPDATE"),
        (HEALTHY["boilerplate"], '  raise PermissionError("Sign', "    user ="),
        (CHINESE, "重新修建", "它的历史"),
    ],
)
def test_none_of_a_repeat_reaches_the_client(answer, cut_before, back_to):
    result = simulate(cut(answer[: answer.index(cut_before)]), goes_back(answer, back_to))
    assert answer.startswith(result.text) and cut_before in result.text
    assert result.text == answer or (result.finishes, result.error["code"]) == ([], "transport")  # a replay may fit


@pytest.mark.parametrize(
    ("answer", "added"),
    [
        (STEPS, "6. Tell the team.\n2. Run `ALTER TABLE orders ADD COLUMN region text`.\n7. Go home."),
        (STEPS, "\nHere are the steps once more:\n\n" + STEPS[STEPS.index("1.") :]),
        (TABLE, "| Riga | Latvia | 605,000 |\n" + TABLE[TABLE.index("| Oslo") : TABLE.index("| Tallinn")]),
        (TABLE, "\nOnce more:\n\n" + TABLE[TABLE.index("| City") :]),
        (f"So:\n\n~~~python\n{BEFORE}", f"~~~\n{BEFORE}"),
        (PROSE, "It needs time too. " + PROSE[PROSE.index("A cold") :]),
        (PROSE, "That is all there is to it.\n\n" + PROSE),
    ],
)
def test_a_repeat_is_found_long_after_the_join(answer, added):
    watch, delivered = RepeatWatch(answer), ""
    with pytest.raises(Misfit, match="went back"):
        for character in added:
            delivered += watch.feed(character)
        watch.end()
    assert not set(filter(None, delivered.splitlines())) & set(answer.splitlines())


def test_the_next_attempt_carries_on_from_before_the_repeat():
    def obeys(request):
        return again.answer(obedient(STEPS, request))

    result = simulate(cut(STEPS[: STEPS.index("again, one")]), goes_back(STEPS, "2. Run"), obeys)
    assert (result.text, result.finishes) == (STEPS, ["stop"])


def test_code_that_goes_round_is_found_when_the_cut_came_between_two_lines():
    start, last_line = BEFORE.split("    return")
    watch = RepeatWatch(f"So:\n\n```python\n{start}")
    assert watch.feed(f"    return{last_line}{BEFORE}") == f"    return{last_line}"
    with pytest.raises(Misfit, match="went back"):
        watch.feed("```\n")
        watch.end()


def test_a_blank_line_before_a_repeat_goes_with_it():
    watch = RepeatWatch(STEPS[: STEPS.index("again, one")])
    assert watch.feed("again, one at a time.\n\n1. Stop the") == "again, one at a time.\n"


def test_a_prefill_is_watched_too():
    partial = STEPS[: STEPS.index("again, one")]
    repeats = again.answer("again, one at a time.\n" + STEPS[STEPS.index("2. Run") :])
    result = simulate(cut(partial), repeats, again.answer("No."), honours_prefill=True)
    assert result.text == STEPS[: STEPS.index("5. Drop")] and result.error


@pytest.mark.parametrize("kind", HEALTHY)
def test_an_answer_that_rightly_repeats_is_joined_wherever_it_is_cut(kind):
    answer = HEALTHY[kind]
    for at in range(20, len(answer) - 20, 23):
        result = simulate(cut(answer[:at]), lambda request: again.answer(obedient(answer, request), 16))
        assert (result.text, result.finishes) == (answer, ["stop"]), answer[:at]


@pytest.mark.parametrize("kind", HEALTHY)
def test_the_watch_lets_such_an_answer_through_at_the_first_try(kind):
    answer = HEALTHY[kind]
    for at in range(20, len(answer), 5):
        watch = RepeatWatch(answer[:at])
        assert watch.feed(answer[at:]) + watch.end() == answer[at:]


def test_the_watch_does_not_depend_on_how_the_text_was_split():
    def watched(delivered, pieces):
        watch, given = RepeatWatch(delivered), ""
        try:
            for piece in pieces:
                given += watch.feed(piece)
            return given + watch.end()
        except Misfit as misfit:
            return str(misfit)

    rng = random.Random(3)
    for answer in (STEPS, TABLE, PROSE, SCRIPT, CHINESE, *HEALTHY.values()):
        for _ in range(10):
            at = rng.randrange(len(answer))
            added = answer[at : at + rng.randrange(200)] + answer[rng.randrange(len(answer)) :]
            assert watched(answer[:at], [added]) == watched(answer[:at], added)


def test_text_that_is_held_after_an_early_finish_is_not_lost():
    answer = "Here it is:\n\n~~~\nmake all\nmake install\n~~~"
    rest = stream(again.chunk({"content": "install"}, "stop"), again.text("\n~~~"), b"data: [DONE]\n\n")
    assert simulate(cut(answer[: answer.index("install")]), rest, honours_prefill=True).text == answer


def finishing_always(script, text):
    return [script.chunk({"content": text[at : at + 9]}, "stop") for at in range(0, len(text), 9)]


@pytest.mark.parametrize("interruption", [RESET, HANG])
def test_a_finish_on_every_chunk_does_not_make_half_an_answer_whole(interruption):
    def rest(request):
        return stream(*finishing_always(again, obedient(PROSE, request)), b"data: [DONE]\n\n")

    half = stream(*finishing_always(chat, PROSE[:90]), interruption)
    resumed = simulate(half, rest)
    assert (resumed.text, resumed.error) == (PROSE, None)
    assert simulate(half, resume="off").error


def test_a_finish_on_every_chunk_does_not_end_the_wait_for_the_next():
    chunks = finishing_always(chat, PROSE)
    result = simulate(stream(*chunks[:5], 6.0, *chunks[5:], b"data: [DONE]\n\n"))
    assert (result.text, result.error, len(result.requests)) == (PROSE, None, 1)


def test_a_call_is_not_asked_for_alone_while_a_stalled_attempt_holds_the_end_of_the_text():
    tools = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]
    call = stream(again.call("run", "{}"), again.ending("tool_calls"))
    stalled = stream(*finishing_always(chat, PROSE.strip()), chat.call("run", '{"a": 1}')[:2], HANG)

    def text_and_call(request):
        return stream(again.text(obedient(PROSE.strip(), request)), again.call("run", "{}"), again.ending("tool_calls"))

    result = simulate(stalled, call, text_and_call, request=ask(tools=tools))
    assert (result.text, len(result.calls), result.error) == (PROSE.strip(), 1, None)


def test_a_call_that_is_lifted_from_such_chunks_comes_before_any_finish_for_calls():
    tools = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]
    text = 'Now:\n<tool_call>\n{"name": "run", "arguments": {}}\n</tool_call>\nThat should do it.'
    result = simulate(stream(*finishing_always(chat, text), b"data: [DONE]\n\n"), request=ask(tools=tools))
    assert (len(result.calls), result.finishes[-1]) == (1, "tool_calls")
    assert b'"finish_reason":"tool_calls"' not in result.wire.partition(b'"name":"run"')[0]


def test_a_refrain_at_the_cut_does_not_hide_a_repeat_of_the_verses_before_it():
    lines = (
        "The ferry leaves at break of day,",
        "The gulls are crying on the quay,",
        "The tide is turning in the bay,",
    )
    verses = [f"{line}\nOh, harbour light!\n" for line in lines]
    watch = RepeatWatch("\n".join(verses))
    with pytest.raises(Misfit, match="went back"):
        watch.feed("\n".join(verses[1:]))
        watch.end()
