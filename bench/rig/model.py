"""A scripted model that, like a real one, continues a prefill and obeys a request to repeat its last words."""

import re
from dataclasses import dataclass

from streamward.wire.jsonio import Json
from streamward.wire.request import text_of

_QUOTED = re.compile(r"<last_words>(.*?)</last_words>", re.DOTALL)


@dataclass(frozen=True)
class Model:
    answer: str
    #: If not, it takes a trailing assistant message as a finished turn, and answers again.
    prefills: bool = True
    #: If not, it goes on from where it was cut without repeating anything.
    obeys: bool = True
    #: What it says whenever it is asked to go on, however it is asked.
    restart: str | None = None

    def says(self, request: Json) -> str:
        messages = request["messages"]
        said = "".join(text_of(message["content"]) for message in messages if message["role"] == "assistant")
        if not said:
            return self.answer
        if self.restart:
            return self.restart
        rest = self.answer.removeprefix(said)
        if messages[-1]["role"] == "assistant":
            return rest if self.prefills else self.answer
        quoted = _QUOTED.search(text_of(messages[-1]["content"]))
        return (quoted[1] if quoted and self.obeys else "") + rest
