"""Messages on Vertex AI, where the path names the model and the key is a bearer token."""

from collections.abc import Mapping
from typing import Any, ClassVar

from streamward.wire.fields import filled
from streamward.wire.jsonio import Json
from streamward.wire.messages import Messages
from streamward.wire.messages.codec import MessagesCodec
from streamward.wire.messages.request import MessagesRequest
from streamward.wire.model_paths import ModelPaths, from_version_on, without_version
from streamward.wire.request import Request

# Other publishers' models take the same methods, with other bodies.
_PATHS = ModelPaths("publishers/anthropic/models", "rawPredict", "streamRawPredict")
_TOKEN_COUNTER = "count-tokens"


class VertexCodec(MessagesCodec):
    dialect = "vertex"

    def blank(self, body: Json) -> Json:
        return filled(anthropic_version=body.get("anthropic_version"))

    def with_settings(self, body: Json, **changes: Any) -> Json:
        if "model" not in body:  # only a request to count tokens may have one
            changes.pop("model", None)
        return super().with_settings(body, **changes)


class VertexRequest(MessagesRequest):
    codec = VertexCodec()

    def __init__(self, body: bytes, data: Json, path: str = "") -> None:
        super().__init__(body, data, path)
        self.model = self.model or (_PATHS.read(path) or ("",))[0]


class Vertex(Messages):
    name = vendor = "vertex"
    path = ":rawPredict"
    is_path_distinctive = True
    adds_version = False
    importer = None  # type: ignore[assignment]
    key_header = None
    headers: ClassVar[Mapping[str, str]] = {}

    def generates(self, path: str) -> bool:
        named = _PATHS.read(path)
        return named is not None and named[0] != _TOKEN_COUNTER

    def takes(self, path: str) -> bool:
        return _PATHS.read(path) is not None

    def own_part(self, path: str) -> str | None:
        return from_version_on(path) or None

    def root_of(self, base: str) -> str:
        return without_version(base)

    def path_for(self, model: str, streamed: bool) -> str:
        path = "/v1/projects/-/locations/global/publishers/anthropic/models/-:streamRawPredict"
        return _PATHS.changed(path, model, not streamed)

    def attempt_path(self, path: str, model: str | None, unstreamed: bool, body: bytes) -> str:
        return _PATHS.changed(path, model, unstreamed)

    def is_client(self, path: str, headers: Mapping[str, str]) -> bool:
        return self.takes(path)

    def request(self, body: bytes, data: Json, path: str = "") -> Request | None:
        return VertexRequest(body, data, path) if isinstance(data.get("messages"), list) else None


VERTEX = Vertex()
