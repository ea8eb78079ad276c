"""What the core needs to know of a request to Gemini."""

import re
from collections.abc import Iterator

from streamward.wire.bare_json import ARRAY
from streamward.wire.conversation import Content, Reasoning
from streamward.wire.framing import Framing
from streamward.wire.gemini.codec import GeminiCodec
from streamward.wire.gemini.porting import OWN_SIGNATURE
from streamward.wire.gemini.spelling import field, listed
from streamward.wire.jsonio import Json, as_dict, as_int, as_str
from streamward.wire.model_paths import ModelPaths
from streamward.wire.request import History, Request, text_of
from streamward.wire.sse import SSE

PATHS = ModelPaths("models|tunedModels|endpoints", "generateContent", "streamGenerateContent")
_ASKS_FOR_SSE = re.compile(r"[?&](?:\$|%24)?alt=sse(?:&|$)")
_CLIENTS_TOOLS = frozenset(("functionDeclarations", "function_declarations", "computerUse", "computer_use"))
_ONLY_READ = re.compile(r"search|maps|retrieval|url_?context", re.IGNORECASE)


def framing_at(path: str) -> Framing:
    """Returns the framing that a path and query ask for. A whole reply is written as events before it is folded."""
    return ARRAY if "streamGenerateContent" in path and not _ASKS_FOR_SSE.search(path) else SSE


class GeminiRequest(Request):
    codec = GeminiCodec()
    attachment_marker = b'"data"'
    stops_after_calls = True

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        super().__init__(body, data, path)
        self.model, self.streamed = PATHS.read(path) or ("", False)
        self.has_tools = bool(data.get("tools"))
        self._config = as_dict(field(data, "generationConfig"))
        self.max_tokens = as_int(field(self._config, "maxOutputTokens")) or None
        self.choices = as_int(field(self._config, "candidateCount")) or 1

    @property
    def excludes_reasoning(self) -> bool:
        return not field(as_dict(field(self._config, "thinkingConfig")), "includeThoughts")

    @property
    def repeatable(self) -> bool:
        return all(map(_ONLY_READ.search, self._hosted_tools()))

    @property
    def unjoinable(self) -> str | None:
        modalities = field(self._config, "responseModalities")
        has_media = isinstance(modalities, list) and any(str(one).upper() != "TEXT" for one in modalities)
        if self.choices > 1 or has_media or field(self._config, "responseLogprobs"):
            return "several candidates, logprobs and media cannot be joined"
        return "the citations would point into the wrong text" if self._hosted_tools() else None

    @property
    def json_schema(self) -> Json | None:
        return self.output.schema or {} if self.output and self.output.kind != "other" else None

    def takes_prefill(self, with_fields: bool) -> bool:
        return not with_fields

    def references(self) -> Iterator[str]:
        yield as_str(field(self.data, "cachedContent"))
        yield from self.signatures()

    def signatures(self) -> Iterator[str]:
        for content in reversed(listed(self.data.get("contents"))):
            for part in listed(content.get("parts")):
                yield as_str(part.get("thoughtSignature") or part.get("thought_signature"))

    def spoken(self) -> Iterator[tuple[str, str]]:
        yield "system", text_of(listed(as_dict(field(self.data, "systemInstruction")).get("parts")))
        for content in listed(self.data.get("contents")):
            yield "assistant" if content.get("role") == "model" else "user", text_of(listed(content.get("parts")))

    def with_history(self, data: Json, history: History) -> Json:
        if OWN_SIGNATURE.encode() not in self.body:
            return data
        return self.codec.write(self.codec.read(data).map_content(_unless_sealed))

    def _hosted_tools(self) -> list[str]:
        """Returns the kinds of tool that Gemini runs itself."""
        entries = (entry.items() for entry in listed(self.data.get("tools")))
        return [key for entry in entries for key, value in entry if key not in _CLIENTS_TOOLS and value is not None]


def _unless_sealed(piece: Content) -> Content | None:
    return None if isinstance(piece, Reasoning) and piece.signature.startswith(OWN_SIGNATURE) else piece
