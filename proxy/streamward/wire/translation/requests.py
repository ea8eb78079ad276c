"""Turns a client's request into one of another API."""

from hashlib import blake2s
from typing import Any

from msgspec import Struct, structs

from streamward.wire.conversation import Conversation, Message, Settings, ToolCall
from streamward.wire.dialect import Dialect
from streamward.wire.jsonio import dumps, is_filled
from streamward.wire.porting import CacheMarks, Inexpressible, LeftOut
from streamward.wire.request import Request
from streamward.wire.translation.history import History
from streamward.wire.translation.tools import Toolbox

# These say nothing to the model, so their loss is not marked.
_BOOKKEEPING = frozenset(("store", "user", "cache_key", "choices"))
# What follows a last message of the assistant's, where the target would read that otherwise than the client means it.
_CARRY_ON = "Your last message was cut off. Write only the rest of it, from exactly where it stops, and repeat nothing."
_GO_ON = "Go on."


class Translation(Struct, frozen=True, eq=False):
    """A client's request in the API of one target, with all that is needed to translate the reply."""

    dialect: Dialect
    request: Request
    #: The client's own API and request.
    source: Dialect
    original: Request
    toolbox: Toolbox
    #: Stands for the target in the seals of its replies.
    author: str
    #: The ids of the calls that the client already has.
    call_ids: frozenset[str]
    #: The stop sequences, if the API does not take them all, so that the proxy must apply them.
    stops: tuple[str, ...]
    left_out: list[str]

    @property
    def estimated_tokens(self) -> int:
        """The size of the prompt, at 3.5 bytes for a token. A count that is too low makes agents compact too late."""
        return self.request.prompt_tokens * 8 // 7

    @property
    def needs_whole_reply(self) -> bool:
        """Whether nothing can be given to the client before the reply has ended."""
        return bool(self.stops) or self.original.wants_summary


def translate(request: Request, source: Dialect, dialect: Dialect, upstream: str, model: str) -> Translation:
    """Returns the request for `model` at `upstream`, which speaks `dialect`. Raises `Inexpressible`."""
    try:
        return _translate(request, source, dialect, upstream, model)
    except RecursionError:
        raise Inexpressible("it is nested too deeply") from None


def _translate(request: Request, source: Dialect, dialect: Dialect, upstream: str, model: str) -> Translation:
    importer, left_out = dialect.importer, LeftOut()
    assert importer
    if request.is_signed:
        raise Inexpressible("its signature covers its body")
    given = source.exporter.exported(request, left_out)
    if given.is_partial or given.settings.previous_reply:
        raise Inexpressible("it goes on from a history that is stored at the provider, and does not hold it whole")
    if (given.settings.choices or 1) > 1:
        raise Inexpressible("it asks for several answers")
    if given.output and given.output.kind == "other":
        raise Inexpressible("its answer must fit a grammar")
    author = blake2s(repr((upstream, model, dialect.name)).encode(), digest_size=6).hexdigest()
    marks = CacheMarks(importer.has_cache_marks, left_out)
    toolbox = Toolbox(given, marks, left_out)
    history = History(given, toolbox, author, marks, left_out)
    messages = list(history.messages())
    if messages and messages[-1].role == "assistant" and not messages[-1].all(ToolCall):
        is_prefill = source.exporter.means_prefill(request)
        if is_prefill and not importer.has_prefill:
            messages.append(Message.saying("user", _CARRY_ON))
            left_out.note("prefill")
        elif importer.has_prefill and not is_prefill:
            messages.append(Message.saying("user", _GO_ON))
    settings: dict[str, Any] = structs.asdict(given.settings) | {"model": model, "streamed": request.streamed or None}
    stops = tuple(stop for stop in given.settings.stop or () if stop and isinstance(stop, str))
    taken = importer.stops_taken(stops)
    settings["stop"] = taken or None
    conversation = Conversation(
        messages=tuple(messages),
        system=tuple(history.system),
        tools=tuple(toolbox.tools),
        tool_choice=toolbox.choice,
        output=given.output,
        settings=Settings(**{name: settings[name] for name in importer.settings}),
    )
    data = importer.written(conversation, left_out)
    unsent = settings.keys() - importer.settings - _BOOKKEEPING
    left_out.note(*(name for name in unsent if settings[name]), *_unknown_fields(request, source))
    path, options = dialect.path_for(model, request.streamed), source.option_headers
    translated = dialect.request(dumps(data), data, path)
    assert translated
    translated.path, translated.is_translated = path, True
    translated.headers = {name: value for name, value in request.headers.items() if name.lower() not in options}
    return Translation(
        dialect,
        translated,
        source,
        request,
        toolbox,
        author,
        frozenset(call.id for call in given.all(ToolCall)),
        stops if taken != stops else (),
        left_out.listed(),
    )


def _unknown_fields(request: Request, source: Dialect) -> list[str]:
    if (known := source.exporter.known_fields) is None:
        return []
    settings = {path.partition(".")[0] for paths in request.codec.setting_paths.values() for path in paths}
    return [key for key in request.data.keys() - known - settings if is_filled(request.data[key])]
