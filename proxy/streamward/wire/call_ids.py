"""Ids for the calls of a history in which they may have none, as in Ollama's and Gemini's APIs."""

_MADE_UP = "call_unnamed_"


class CallNamer:
    """Gives each call an id that depends only on what comes before it, and each result the id of its call."""

    def __init__(self) -> None:
        self._count = 0
        #: The id and name of each call of the model's latest turn that has no result yet.
        self._waiting: list[tuple[str, str]] = []
        self._is_answering = False

    def of_call(self, given: str, name: str) -> str:
        if self._is_answering:
            self._waiting, self._is_answering = [], False
        self._count += 1
        self._waiting.append((given or f"{_MADE_UP}{self._count}", name))
        return self._waiting[-1][0]

    def of_result(self, given: str, name: str) -> str:
        """Returns the id of the call that a result answers: the call with its id, or else the first of its tool."""
        self._is_answering = True
        by_id = (call for call in self._waiting if call[0] == given)
        by_name = (call for call in self._waiting if name in ("", call[1]))
        if call := next(by_id, None) or next(by_name, None):
            self._waiting.remove(call)
        return call[0] if call else given


def as_given(call_id: str) -> str:
    """Returns the id as the client gave it, which is empty for one that was made up here."""
    return "" if call_id.startswith(_MADE_UP) else call_id
