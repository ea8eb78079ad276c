"""The upstream of one case: a model behind a connection that fails in any way."""

import json
from dataclasses import dataclass, replace

from judge import markup, prompts, questions, streams, texts
from judge.answers import Answer, in_tags, slip
from judge.case import MODELS
from judge.model import HELPFUL, UNHELPFUL, Model, Speech
from streamward.demo.script import HANG, RESET, Reply

JSON = {"content-type": "application/json"}

#: Another attempt can mend each of these.
RETRYABLE = ["cut", "reset", "stall", "error event", "error status", "no connection", "corrupt event"]
ANY_REPLY = [*RETRYABLE, "refusal", "safety finish", "safety error", "length"]
STREAMED = [*ANY_REPLY, *["cut", "reset", "stall", "error event"] * 3, *["bare end"] * 3, "loop"]
#: Every chunk has a finish reason, so none of them shows that the answer is whole.
ALWAYS_FINISHING = ["finishes, then a reset", "finishes, then a stall", "finishes, then a pause"]
FAULTS = {
    "chat": [
        *STREAMED,
        "early finish",
        "early finish",
        "corrupt after the finish",
        "text in an error",
        *ALWAYS_FINISHING,
    ],
    "messages": STREAMED,
    "responses": STREAMED,
    # Neither has an end marker or a code for a safety error, and Ollama has no safety stop at all.
    "gemini": [fault for fault in STREAMED if fault not in ("bare end", "safety error")],
    "ollama": [fault for fault in STREAMED if fault not in ("bare end", "safety error", "safety finish")],
}
PAUSES = [0.5, 3.0, 12.0, 20.0, 28.0, 40.0, 65.0, 80.0]
#: Characters, which no proxy should have to read.
LOOP_LENGTH = 100_000


@dataclass
class Attempt:
    """One request, and the truth about its reply."""

    number: int
    upstream: str
    dialect: object
    request: dict
    prompt: prompts.Prompt
    speech: Speech
    fault: str | None
    #: Whether the server answers with events, if it answers at all.
    streams: bool
    #: Bytes to send, seconds to wait, RESET or HANG. None if the connection is refused.
    steps: list | None = None
    status: int = 200
    delay: float = 0
    #: The longest silence after which the reply goes on.
    pause: float = 0
    #: The provider's own words, if it reports an error.
    words: str | None = None
    #: Whether the proxy read the reply to its last step.
    is_read: bool = False

    @property
    def is_sound(self):
        """Whether there is nothing to mend or to try again."""
        is_odd = any(markup.has_markup(answer) or not (answer.text or answer.calls) for answer in self.speech.meant)
        return not (self.fault or self.speech.slip or is_odd)

    @property
    def is_streamed(self):
        return self.status == 200 and self.streams

    def reply(self, steps):
        headers = {"content-type": self.dialect.content_type} if self.is_streamed else JSON
        return Reply(steps, self.status, headers, self.delay)


class Provider:
    """Answers each request once, and gives the same reply when the case is run again in other chunks."""

    def __init__(self, case):
        self.case, self.rng = case, case.rng
        self.model = Model(case)
        self.attempts, self.questions = [], []
        self.fault_rate = self.rng.choice([0, 0.3, 0.6])
        self.pause_rate = self.rng.choice([0, 0.1, 0.1, 0.7])
        self.help_rate = self.rng.choice([1, 0.5, 0.1])

    @property
    def has_finished_every_chunk(self):
        return any(attempt.fault in ALWAYS_FINISHING for attempt in self.attempts)

    def script(self, chunking=None):
        """A reply for `simulate`. Each event comes alone, unless `chunking` splits the bytes anew."""
        numbers, question_numbers = iter(range(99)), iter(range(99))

        def reply(received):
            request = json.loads(received.body)
            upstream = MODELS[request.get("model") or prompts.read("gemini", received.path, request).model]
            dialect = self.case.served[upstream]
            if words := self.case.complaint(request):
                return Reply([dialect.error_body("invalid_request_error", words)], 400, JSON)
            prompt = prompts.read(dialect.name, received.path, request)
            if questions.is_question(prompt):
                if (number := next(question_numbers)) == len(self.questions):
                    self.questions.append(self._question(request, prompt, dialect))
                return self.questions[number].reply
            if (number := next(numbers)) == len(self.attempts):
                self.attempts.append(self._attempt(number, request, prompt, upstream))
            attempt = self.attempts[number]
            if attempt.steps is None:
                return None
            return attempt.reply(chunking(attempt.steps) if chunking else _watched(attempt))

        return reply

    def _question(self, request, prompt, dialect):
        rng, habits, number = self.rng, self.case.habits, 90 + len(self.questions)
        question = questions.answered(request, prompt, rng, self.case.reasons)
        answers = [in_tags(question.answer) if self.case.tags_reasoning else question.answer]
        if streams_it := prompt.is_streamed != habits.ignores_stream:
            steps = [event.data for event in dialect.events(answers, number, rng, habits, False)]
        else:
            steps = [dialect.body(answers, number, rng)]
        if question.fault == "error status":
            question.reply = Reply([dialect.error_body("server_error", "No answer to that.")], 500, JSON)
        else:
            half = [steps[0][: len(steps[0]) // 2]]
            steps = {"cut": half, "stall": [*half, HANG]}.get(question.fault, steps)
            question.reply = Reply(steps, 200, {"content-type": dialect.content_type} if streams_it else JSON)
        return question

    def _attempt(self, number, request, prompt, upstream):
        rng, dialect = self.rng, self.case.served[upstream]
        manner = rng.choice(HELPFUL if rng.random() < self.help_rate else UNHELPFUL)
        speech = self.model.speak(upstream, prompt.messages[1:], manner)
        streams_it = prompt.is_streamed != self.case.habits.ignores_stream
        faults = [fault for fault in FAULTS[dialect.name] if streams_it or fault in ANY_REPLY]
        fault = rng.choice(faults) if rng.random() < (self.fault_rate if number else 0.85) else None
        if fault in ("bare end", "loop", *ALWAYS_FINISHING) and self.case.choices > 1:
            fault = "cut"
        if fault == "loop" and not self._loop(speech):
            fault = "reset"
        attempt = Attempt(number, upstream, dialect, request, prompt, speech, fault, streams_it)
        if self.case.choices == 1 and speech.written[0].calls and rng.random() < 0.2:
            takes_any_text = dialect.name in ("chat", "responses") or (dialect is streams.MESSAGES and streams_it)
            self._slip(speech, must_be_object=not takes_any_text)
        speech.written = [self._labelled(answer, f"{number}_{at}") for at, answer in enumerate(speech.written)]
        if fault in ("error status", "refusal") or (fault == "safety error" and not streams_it):
            self._refuse(attempt)
        elif fault != "no connection":
            if fault in ("length", "safety finish"):
                speech.written = [self._stopped(answer, fault.split()[0]) for answer in speech.written]
            attempt.steps = self._stream(attempt) if streams_it else self._body(attempt)
            if streams_it and dialect.content_type == "text/event-stream":
                attempt.steps = self.case.habits.framed(attempt.steps, rng, may_comment=dialect.name != "gemini")
        if attempt.steps and attempt.fault not in ("loop", *ALWAYS_FINISHING) and rng.random() < self.pause_rate:
            attempt.pause, at = rng.choice(PAUSES), rng.randrange(-1, len(attempt.steps))
            if at < 0 or not attempt.is_streamed:
                attempt.delay = attempt.pause
            elif fault in ("early finish", "corrupt after the finish"):
                attempt.pause = 0
            else:
                attempt.steps.insert(at, attempt.pause)
        return attempt

    def _slip(self, speech, must_be_object):
        calls = list(speech.written[0].calls)
        if not calls[at := self.rng.randrange(len(calls))].is_free_form:
            speech.slip = slip(self.rng, calls, at, must_be_object)
            calls[at] = speech.slip.written
            speech.written = [replace(speech.written[0], calls=tuple(calls))]

    def _loop(self, speech):
        """Make a fresh answer go on without end. Returns whether it was one."""
        (answer,), stretch = speech.written, texts.loop(self.rng)
        if speech.asked != "plain" or self.case.is_structured or markup.has_markup(answer):
            return False
        endless = f"{answer.text}\n\n{stretch * (LOOP_LENGTH // len(stretch))}"
        speech.written = speech.meant = [replace(answer, text=endless, calls=(), finish="length")]
        return True

    def _labelled(self, answer, label):
        """Ids and signatures tell which attempt they came from."""
        calls = tuple(call._replace(id=f"call_{label}_{at}") for at, call in enumerate(answer.calls))
        signature = f"signed_{label}" if self.case.signs and answer.reasoning else ""
        return Answer(answer.text, calls, answer.reasoning, signature)

    def _as_sent(self, speech):
        return [in_tags(answer) if self.case.tags_reasoning else answer for answer in speech.written]

    def _stopped(self, answer, finish):
        if answer.calls and self.rng.random() < 0.6:
            *whole, last = answer.calls
            half = last._replace(arguments=last.arguments[: self.rng.randrange(len(last.arguments))])
            return replace(answer, calls=(*whole, half), finish=finish)
        return replace(answer, text=answer.text[: self.rng.randint(0, len(answer.text))], calls=(), finish=finish)

    def _refuse(self, attempt):
        attempt.status, code = self.rng.choice(
            {
                "error status": [
                    (429, "rate_limit_error"),
                    (500, "server_error"),
                    (503, "overloaded_error"),
                    (502, "x"),
                ],
                "refusal": [(400, "invalid_request_error"), (401, "authentication_error")],
                "safety error": [(400, "content_policy_violation")],
            }[attempt.fault]
        )
        attempt.steps = [attempt.dialect.error_body(code, self._words(attempt))]

    def _words(self, attempt):
        attempt.words = f"Words of the provider, no. {attempt.number}."
        return attempt.words

    def _body(self, attempt):
        body = attempt.dialect.body(self._as_sent(attempt.speech), attempt.number, self.rng)
        half = body[: self.rng.randrange(1, len(body))]
        if attempt.fault == "error event":
            return [attempt.dialect.error_body("overloaded_error", self._words(attempt))]
        broken = {"cut": [half], "reset": [half, RESET], "stall": [half, HANG], "corrupt event": [half + b"\x00}"]}
        return broken.get(attempt.fault, [body])

    def _stream(self, attempt):
        rng, fault, speech = self.rng, attempt.fault, attempt.speech
        cites = attempt.number > 0 and rng.random() < 0.15
        habits = self.case.habits
        if fault in ("early finish", "corrupt after the finish", *ALWAYS_FINISHING):  # these move the finish
            habits = replace(habits, finishes_with_output=False)
        elif fault == "loop":
            habits = replace(habits, small_deltas=True)
        events = attempt.dialect.events(self._as_sent(speech), attempt.number, rng, habits, cites)
        steps = [event.data for event in events]
        outputs = [at for at, event in enumerate(events) if event.has_output] or [0]
        at = rng.choice(outputs) + 1 if rng.random() < 0.75 else rng.randrange(len(steps))
        at = min(at, len(steps) - 1)
        # An event that lacks only its last line ends may fairly be read.
        half = steps[at][: rng.randrange(1, len(steps[at]) - 3)]
        match fault:
            case "cut" | "reset" | "stall":
                return steps[:at] + [half] * (rng.random() < 0.3) + {"reset": [RESET], "stall": [HANG]}.get(fault, [])
            case "error event" | "safety error":
                safety = ["content_policy_violation"] + ["cyber_policy"] * (attempt.dialect is streams.RESPONSES)
                code = rng.choice(["overloaded_error", "server_error"] if fault == "error event" else safety)
                return [*steps[:at], attempt.dialect.error_event(code, self._words(attempt), attempt.number, rng)]
            case "corrupt event":
                steps[at] = _corrupt(steps[at], rng)
            case "bare end":
                self._end_early(speech, events[at - 1] if at else streams.Event(b""))
                return [*steps[:at], attempt.dialect.bare_end]
            case "early finish" | "corrupt after the finish" if self.case.choices == 1 and len(outputs) > 1:
                at, last = rng.choice(outputs[1:]), outputs[-1]
                if fault != "early finish":
                    steps[last] = _corrupt(steps[last], rng)
                finish = next(step for step in steps if b'"finish_reason":"' in step)
                steps.remove(finish)
                steps[at:at] = [finish, rng.choice([0.0, 1.0, 3.0])]
            case _ if fault in ALWAYS_FINISHING:
                return self._always_finishing(attempt, steps, outputs)
            case "text in an error":
                at = rng.choice(outputs)
                steps[at] = steps[at].replace(b"chat.completion.chunk", b"error")
        return steps

    def _always_finishing(self, attempt, steps, outputs):
        if len(outputs) < 3:  # one finish looks like a healthy end
            attempt.fault = None
            return steps
        at = self.rng.choice(outputs[2:])
        steps = [step.replace(b'"finish_reason":null', b'"finish_reason":"stop"') for step in steps]
        if attempt.fault != "finishes, then a pause":
            return [*steps[:at], RESET if attempt.fault == "finishes, then a reset" else HANG]
        attempt.pause = self.rng.choice([6.0, 20.0])
        return [*steps[:at], attempt.pause, *steps[at:]]

    def _end_early(self, speech, last):
        """Some servers give no finish reason. So an end marker between blocks, or in text, may be the true end."""
        (written,), (meant,) = self._as_sent(speech), speech.meant
        if last.is_inside:
            return
        unsent = min(len(written.text) - last.written, len(speech.written[0].text))
        if speech.manner == "goes back" and unsent:
            speech.also += speech.gone_back_a_little(unsent)
        closer = {"quotes it all": 1, "fences it all": 4}.get(speech.manner, 0)
        for answer in (meant, *speech.also[:]):
            text = answer.text[: max(0, len(answer.text) - max(0, unsent - closer))]
            if speech.asked != "ask" or text.strip() != speech.shown.strip() or last.calls:
                speech.also.append(Answer(text, answer.calls[: last.calls]))


def _corrupt(event, rng):
    ending = event[len(event.rstrip(b"\n")) :]
    start = event.index(b"data: ") + 6 if b"data: " in event else 0
    return event[: rng.randrange(start + 2, len(event) - 3)] + ending


def _watched(attempt):
    yield from attempt.steps[:-1]
    attempt.is_read = True
    yield from attempt.steps[-1:]
