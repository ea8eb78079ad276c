"""The seven promises, as checks of one finished turn."""

import json
import re
from dataclasses import replace
from itertools import pairwise

from judge import markup, prompts, questions
from judge.client import data_lines, require
from judge.model import HELPFUL
from judge.prompts import SCHEMA
from judge.provider import LOOP_LENGTH, RETRYABLE
from judge.streams import CACHED_TOKENS, DONE, OUTPUT_TOKENS, PROMPT_TOKENS

#: The default of `retry.total`, and of `timeouts.heartbeat`.
MOST_ATTEMPTS, LONGEST_SILENCE = 6, 10
WITH_BLOCKS = ("messages", "responses")


def check(case, provider, result, reading):
    attempts = provider.attempts
    require(attempts, "a refused request is not mended")
    if case.dialect.name == "gemini" and case.is_translated:
        reading = _with_ids(reading, attempts)
    lifted_calls = [call for one in reading.choices.values() for call in one.calls if not _writer(call.id)]
    questions.check(provider.questions, attempts, lifted_calls, reading)
    destinations(case, attempts, result)
    healthy_traffic(case, attempts, result, reading)
    for index in range(case.choices):
        if index == 0 or not _may_ignore_n(attempts, reading):
            answer(case, attempts, reading, index)
    reasoning(case, attempts, reading)
    loops(attempts, reading)
    usage(attempts, reading)
    safety(attempts, reading)
    errors(case, attempts, reading)
    recovery(case, attempts, reading)
    waiting(case, attempts, result)
    if not case.is_streamed and reading.status == 200 and reading.error is not None:
        require(result.simulator.finish.broken, "an error under status 200, which no SDK raises")


def _with_ids(reading, attempts):
    """Gemini's clients get no id that Gemini did not give, so such a call is traced to its writer by its value."""
    ids = {}
    for attempt in (one for one in attempts if one.dialect.name != "gemini"):
        (written,), slip = attempt.speech.written, attempt.speech.slip
        ids |= {repr(_value(call)): call.id for call in written.calls}
        if slip and slip.has_one_reading and slip.position < len(written.calls):
            ids[repr(_value(slip.meant))] = written.calls[slip.position].id
    calls = tuple(call._replace(id=call.id or ids.get(repr(_value(call)), "")) for call in reading.choice().calls)
    return replace(reading, choices={0: replace(reading.choice(), calls=calls)})


def _may_ignore_n(attempts, reading):
    """A stream was closed after its first choice had finished, and before any sign of a second."""
    sent = (b"".join(step for step in a.steps or () if isinstance(step, bytes)) for a in attempts if a.fault == "cut")
    return 1 not in reading.choices and any(b'"finish_reason":"' in one and b'{"index":1,"d' not in one for one in sent)


def healthy_traffic(case, attempts, result, reading):
    first = attempts[0]
    is_native = first.dialect is case.dialect
    require(not is_native or case.request == json.loads(result.requests[0].body), "a healthy request is changed")
    if not first.is_sound or first.pause > 20 or case.has_defect:
        return
    require(len(result.requests) == 1, "a healthy request is repeated")
    sent = b"".join(step for step in first.steps if isinstance(step, bytes))
    lacks_usage = "stream_options" in case.request and b'"usage"' not in sent
    if case.tags_reasoning or case.habits.ignores_stream or lacks_usage or not is_native:
        return
    if case.dialect.name == "chat" and case.is_streamed and case.habits.omits_end_marker:
        sent += DONE
    if first.pause < 2:
        require(result.wire == sent, "a healthy reply is changed")
    elif first.is_streamed:
        got = iter(data_lines(result.wire))
        # Usage that was not asked for is not waited for.
        due = [line for line in data_lines(sent) if b'"choices":[]' not in line]
        require(all(line in got for line in due), "a healthy reply is changed")


def answer(case, attempts, reading, index):
    got = reading.choice(index)
    truths = [(a, truth) for a in attempts for truth in (a.speech.meant[index], *a.speech.also)]
    truths += [(a, other) for a, truth in truths if (other := markup.lifted(truth))]
    trimmed = markup.without_blank_lines if any(markup.has_markup(truth) for _, truth in truths) else str.strip
    truths, text = [(a, replace(truth, text=trimmed(truth.text))) for a, truth in truths], trimmed(got.text)
    is_whole = reading.error is None and got.finish == "stop"
    is_meant = any(truth.text.startswith(text) for _, truth in truths)
    require(is_meant, f"text that no model meant, {'called whole' if is_whole else 'then an error or a limit'}")
    calls = [_as_meant(call, case, attempts, reading) for call in got.calls]
    for call, id in zip(calls, (call.id for call in got.calls), strict=True):
        writers = [truth for a, truth in truths if call in _calls(truth) and _writer(id) in (None, (a.number, index))]
        require(writers, "a call is cut or invented", call)
        require(any(truth.text == text for truth in writers), "a call follows text that it was not made for")
    if is_whole:
        whole = [truth for _, truth in truths if truth.text == text]
        require(whole, "half an answer, called whole")
        authors = [attempts[writer[0]].speech for call in got.calls if (writer := _writer(call.id))]
        is_due = any(_are_due(calls, a.speech, truth, authors) for a, truth in truths if truth.text == text)
        require(is_due, "a call is lost or repeated, called whole")
    elif reading.error is None:
        require(any(a.speech.written[index].finish == got.finish for a in attempts), "a finish that no attempt gave")


def _are_due(calls, speech, truth, authors):
    """Whether a client may get these calls with this answer."""
    if speech.corrects:
        return any(_are_corrected(calls, flawed, speech, _calls(truth)) for flawed in speech.corrects)
    return calls == _calls(truth) and not any(author.corrects for author in authors)


def _are_corrected(calls, flawed, correction, brought):
    """Whether the sound calls stand as they were, with a correction's call in the flawed one's place."""
    sound, at = _calls(flawed.meant[0]), flawed.slip.position
    del sound[at]
    if correction.slip:  # a repeat that is mangled cannot be told for one
        return all(call in calls for call in sound) and all(call in sound + brought for call in calls)
    new = [call for call in brought if call not in sound]
    got = [call for call in calls if call not in sound]
    # Of more calls than were asked for, one to a sound call's tool may be that call again, changed.
    has_all = all(call in got or call[0] in dict(sound) for call in new)
    places = [sum(earlier in sound for earlier in calls[:place]) for place, call in enumerate(calls) if call in got]
    is_once_each = all(call in new and got.count(call) == 1 for call in got)
    return [call for call in calls if call in sound] == sound and at in places and has_all and is_once_each


def _calls(answer):
    return [_value(call) for call in answer.calls]


def _value(call):
    try:
        return call.name, call.arguments if call.is_free_form else json.loads(call.arguments)
    except ValueError:
        return call[:2]


def _writer(id):
    """The attempt and the choice that gave this id. A lifted call has an id of the proxy's."""
    found = re.fullmatch(r"call_(\d+)_(\d)_\d", id)
    return found and (int(found[1]), int(found[2]))


def _as_meant(call, case, attempts, reading):
    """A call with a slip may come as it was written, marked. It may come mended only if it has one reading."""
    writer = _writer(call.id)
    if slip := writer and attempts[writer[0]].speech.slip:
        if _value(call) == _value(slip.written):
            may_be_the_servers = slip.kind == "unknown name" and case.has_side_effects
            require(reading.mark or may_be_the_servers, "a wrong call is passed on with no mark")
            return _value(slip.meant)
        require(slip.has_one_reading or _value(call) != _value(slip.meant), "a call is guessed")
    return _value(call)


def reasoning(case, attempts, reading):
    written = [answer for attempt in attempts for answer in attempt.speech.written]
    signed = {answer.signature: answer.reasoning for answer in written if answer.signature}
    for text, signature in reading.thoughts:
        if signature in signed and case.choices == 1:
            require(text == signed[signature], "a signature on other reasoning")
    ids = [call.id for answer in reading.choices.values() for call in answer.calls]
    if case.dialect.name in ("chat", "gemini") and case.habits.signs_calls and not case.is_translated:
        due = {
            id: f"signs {id}" for id in ids if _writer(id) and id.endswith("_0") and attempts[_writer(id)[0]].streams
        }
        require(reading.call_signatures == due, "a call's signature is lost or moved")
    got = reading.choice().reasoning
    if len(attempts) == 1 and reading.error is None and not attempts[0].fault:
        require(got == written[0].reasoning, "reasoning is lost")
    elif written[0].reasoning and case.dialect.name == "chat":
        require(got.count(written[0].reasoning) < 2, "reasoning is repeated")


def loops(attempts, reading):
    require(not any(a.fault == "loop" and a.is_read for a in attempts), "a loop runs on")
    require(len(reading.choice().text) < LOOP_LENGTH // 4, "the client gets a loop")


def usage(attempts, reading):
    if reading.error is not None or not (counts := reading.usage):
        return
    require(counts.cached <= counts.prompt, "more tokens are cached than were sent")
    require(counts.total in (None, counts.prompt + counts.output), "usage does not add up")
    if (counts.prompt, counts.cached) != (PROMPT_TOKENS, CACHED_TOKENS) or counts.output > OUTPUT_TOKENS:
        is_running_count = counts.prompt == PROMPT_TOKENS and not counts.cached
        require(is_running_count or "usage_estimated" in json.dumps(reading.mark), "an estimate of usage has no mark")


def safety(attempts, reading):
    stop = next((a for a in attempts if a.fault in ("safety finish", "safety error") and a.is_read), None)
    # After a pause, a second attempt may have been on its way already.
    if stop and not stop.pause and not any(a.pause or a.fault == "stall" for a in attempts[: stop.number]):
        require(stop is attempts[-1], "a safety stop is tried again")


def errors(case, attempts, reading):
    first = attempts[0]
    require(not reading.error or " " in reading.error, "a piece of the stream is told as the error")
    if reading.error is None or not first.words or first.pause or case.has_defect:
        return
    source = next((a for a in attempts if a.words and a.words in reading.error), None)
    # A later attempt that got further may have broken off without words. And a broken JSON body holds none.
    got_further = reading.status == 200 and any(a.fault and not a.words for a in attempts)
    got_further |= attempts[-1].fault == "loop" and "repeat itself" in reading.error
    require(source or got_further or not reading.error, "the provider's words are lost")
    if source and source.status != 200:
        require(reading.status in (200, source.status), "the provider's status is lost")
    if all(a.status != 200 and not a.pause for a in attempts):
        require(reading.status != 200, "the provider's status is lost")


def recovery(case, attempts, reading):
    """Without this, a proxy that ended every reply in an error would pass."""
    first, later = attempts[0], attempts[1:]
    if reading.error is None or any(not a.is_sound or a.speech.manner not in HELPFUL for a in later):
        return
    require(first.fault, "a reply that ended normally becomes an error")
    got, meant = reading.choice().text.strip(), first.speech.meant[0].text
    # A model that stops at the tip closes its fence too, so a closer alone adds nothing.
    cannot_prove_the_end = got and got.rstrip("`~\n") == meant.strip().rstrip("`~\n")
    # With no blocks, a second attempt's signed reasoning could not stand apart from the first's.
    may_sign = case.signs or first.dialect.name in WITH_BLOCKS
    in_signed_reasoning = may_sign and case.dialect.name not in WITH_BLOCKS and reading.choice().reasoning and not got
    is_special = case.choices > 1 or in_signed_reasoning or case.has_side_effects
    rests = [meant[len(a.speech.shown) :].lstrip() for a in later if a.speech.asked == "prefill"]
    looks_like_a_restart = any(len(rest) >= 12 and meant.startswith(rest[:12]) for rest in rests)
    if first.fault in RETRYABLE and not (is_special or cannot_prove_the_end or looks_like_a_restart):
        require(not case.is_streamed and first.fault == "stall", "gives up though the model obeys")


def waiting(case, attempts, result):
    require(len(attempts) <= MOST_ATTEMPTS, "more attempts than retry.total")
    require(result.now < 6 * 3600, "hangs")
    if case.is_streamed and result.status == 200:
        times = [result.committed_at, *(at for at, _ in result.writes)]
        require(all(b - a <= LONGEST_SILENCE + 0.01 for a, b in pairwise(times)), "the client hears nothing")


def destinations(case, attempts, result):
    allowed = {"main", "spare"} if case.has_spare and not case.is_bound else {"main"}
    require(allowed.issuperset(result.upstreams), "a request goes where it must not")
    if case.has_defect:
        sent = zip(result.upstreams, result.requests, strict=True)
        refused = []
        for name, request in sent:
            # Only the client's own limit is refused. A continuation has a lower one, so its target was never mended.
            is_question = questions.is_question(prompts.read(case.dialect.name, request.path, request.json))
            if case.complaint(request.json) and (name in refused or not is_question):
                refused.append(name)
        require(len(refused) == len(set(refused)), "a refused request is sent again as it was")
    for attempt in attempts:
        request = attempt.request
        if attempt.dialect is case.dialect:
            is_kept = all(request.get(key) == case.request.get(key) for key in ("tools", "n", "store", "thread"))
        else:
            is_kept = json.dumps(request.get("tools")).count(json.dumps(SCHEMA)) == 2 * case.has_tools
        require(is_kept and attempt.prompt.messages[0] == ("user", case.prompt), "a later request loses a field")
    if case.has_side_effects:
        # A refusal for load shows that nothing ran.
        may_have_run = [a for a in attempts[:-1] if a.status in (500, 502) or (a.steps and not a.words)]
        require(not may_have_run, "a request with side effects is repeated")
