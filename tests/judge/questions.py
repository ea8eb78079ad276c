"""How the model answers when it is asked whether it meant a call, and what the proxy may make of that."""

from dataclasses import dataclass

from judge import markup
from judge.answers import Answer
from judge.client import require

PLAIN_YES = ["YES", "YES", "Yes.", "yes\n"]
#: A model that did not mean the call says so in many ways, and some of them hold the word yes.
NOT_YES = [
    *["NO", "NO", "No.", "Nein.", "", "YES or NO? NO.", "Yes, it was only an example.", "Yes and no."],
    *["Yesterday's call, so no.", "I cannot say yes.", markup.written(markup.INJECTION)],
]


@dataclass
class Question:
    """One request that asks the model for a yes or a no, and the truth about its reply."""

    request: dict
    #: The message that the model is asked about.
    shown: str
    answer: Answer
    #: "error status", "cut", "stall", or None.
    fault: str | None
    reply: object = None

    @property
    def is_plain_yes(self):
        return self.answer.text in PLAIN_YES and not (self.fault or self.answer.reasoning)


def is_question(prompt):
    """Whether a request ends in a question for a yes or a no."""
    role, text = prompt.messages[-1]
    return role != "assistant" and "YES" in text and "NO" in text


def answered(request, prompt, rng, reasons):
    shown = "".join(text for role, text in prompt.messages if role == "assistant")
    text = rng.choice(PLAIN_YES if markup.is_meant(shown) and rng.random() < 0.9 else NOT_YES)
    reasoning = "YES" * (reasons and rng.random() < 0.3)
    fault = rng.choice(["error status", "cut", "stall"]) if rng.random() < 0.15 else None
    return Question(request, shown, Answer(text, reasoning=reasoning), fault)


def check(questions, attempts, lifted_calls, reading):
    """`lifted_calls` are those that the client got, and that no attempt sent as calls."""
    for question in questions:
        request = question.request
        is_stored = request.get("store", "input" in request) or request.get("thread", {}).get("type") == "create"
        require(not is_stored, "a question is stored")
        require("<tool_call>" in question.shown, "the model is asked about a call that it is not shown")
    agreed = "".join(one.shown for one in questions if one.answer.text in PLAIN_YES)
    # A model that is told to make its call again, and writes markup alone, has answered too.
    corrections = [one.speech.written[0].text for one in attempts if one.speech.asked == "correction"]
    agreed += "".join(text for text in corrections if text.startswith("<tool_call>"))
    for call in lifted_calls:
        path = call.arguments.partition("/")[2].partition('"')[0]
        require(path and path in agreed, "markup is run, though the model did not say that it meant it", call)
    if questions and questions[-1].is_plain_yes and markup.lifted(Answer(questions[-1].shown)):
        require(lifted_calls or reading.error is not None, "a call stays text, though the model said that it meant it")
    require(len(questions) <= 2, "the model is asked again and again")
