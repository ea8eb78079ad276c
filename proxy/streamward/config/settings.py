"""The shape of a config file. `config.example.yaml` explains each key."""

from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, field

from streamward.wire.porting import Api
from streamward.wire.private_text import ESSENTIAL_FIELDS
from streamward.wire.request import History

Seconds = Annotated[float, Meta(gt=0, le=86_400 * 7)]
SecondsOrZero = Annotated[float, Meta(ge=0, le=86_400 * 7)]
Count = Annotated[int, Meta(ge=1)]
Megabytes = Annotated[float, Meta(gt=0, le=1_000_000)]
Status = Annotated[int, Meta(ge=200, le=599)]
Name = Annotated[str, Meta(min_length=1)]

_T = TypeVar("_T")
#: Marks a setting that `off`, `no`, `false` or `none` leaves unset, where the word would else be taken for a name.
OrOff = Annotated[_T, Meta(extra_json_schema={"may_be_off": True})]


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The base of every section of a config or rule file."""


class Timeouts(Section, frozen=True):
    # A value that the user sets is exact. None takes the default, with the allowances in the rules.
    first_output: Seconds | None = None
    idle: Seconds | None = None
    non_streamed: Seconds | None = None
    connect: Seconds = 10
    hold: SecondsOrZero = 15
    heartbeat: Seconds = 10


class Retry(Section, frozen=True):
    attempts: Count = 3
    total: Count = 6
    backoff: SecondsOrZero = 0.5
    #: None is 20 s, or a minute in all for a rate limit.
    max_wait: SecondsOrZero | None = None
    skip_after: Count = 5
    skip_for: SecondsOrZero = 30


class Probe(Section, frozen=True):
    window: SecondsOrZero = 60
    timeout: Seconds = 600


class Guards(Section, frozen=True):
    errors: bool = True
    probe: bool = True
    watchdogs: bool = True
    think_tags: bool = True
    repetition: bool = True
    laps: Literal["on", "stop", "off"] = "on"
    structured_output: bool = True
    tool_calls: Literal["on", "strict", "live", "off"] = "on"
    mends: bool = True
    dropped_prompt: Literal["on", "strict", "off"] = "on"


class Policy(Section, frozen=True, kw_only=True):
    """The sections that a route may override."""

    mode: Literal["guard", "observe"] = "guard"
    timeouts: Timeouts = Timeouts()
    retry: Retry = Retry()
    probe: Probe = Probe()
    guards: Guards = Guards()
    resume: Literal["on", "ask", "off"] = "on"
    resume_same_model: bool = False
    #: A number is the silence, in seconds, after which a second attempt starts.
    race: Literal["on", "off"] | Seconds = "on"
    rules: OrOff[list[Name]] = field(default_factory=list)


class Fields(Section, frozen=True):
    """Changes to every request for a target."""

    set: dict[str, Any] = field(default_factory=dict)
    drop: list[Name] = field(default_factory=list)
    rename: dict[str, Name] = field(default_factory=dict)

    def __post_init__(self) -> None:
        named = {path.partition(".")[0] for path in (*self.set, *self.drop, *self.rename, *self.rename.values())}
        if fixed := sorted(named & ESSENTIAL_FIELDS):
            raise ValueError(f"cannot change `{fixed[0]}`, on which the proxy relies. A route can rename a model")


class Upstream(Section, frozen=True):
    """A provider or server. With several URLs or keys it is a pool, whose members share the load."""

    url: Name | list[Name]
    provider: OrOff[Name | None] = None
    api: Api | list[Api] | None = None
    api_key_env: OrOff[Name | list[Name] | None] = None
    api_key_file: OrOff[Name | list[Name] | None] = None
    key_header: OrOff[Name | None] = None
    headers: dict[str, str] = field(default_factory=dict)
    client_key: bool = False
    client_headers: OrOff[list[Name]] = field(default_factory=list)
    context_window: Count | None = None
    history: History | None = None
    #: False for a server with no parser for tool calls, whose calls are then lifted without asking the model.
    confirm_calls: bool = True
    http2: bool = False
    ca_file: OrOff[Name | None] = None
    fields: Fields | None = None


class Destination(Section, frozen=True):
    upstream: Name
    model: OrOff[Name | None] = None
    api: Api | list[Api] | None = None
    context_window: Count | None = None
    fields: Fields | None = None


class RouteSettings(Policy, frozen=True, kw_only=True):
    model: list[Name] = field(default_factory=lambda: ["*"])
    to: list[Name | Destination] = field(default_factory=list)


class Access(Section, frozen=True):
    token_env: OrOff[Name | None] = None
    allow_anonymous: bool = False
    origins: OrOff[list[Name]] = field(default_factory=list)
    hosts: OrOff[list[Name]] = field(default_factory=list)


class Limits(Section, frozen=True):
    request_mb: Megabytes = 128
    event_mb: Megabytes = 64
    held_mb: Megabytes = 128
    total_held_mb: Megabytes = 1024
    open_turns: Count = 4096
    wasted_tokens: Annotated[int, Meta(ge=0)] = 1_000_000
    wasted_share: Annotated[float, Meta(ge=0, le=1)] = 0.1
    retained_mb: Megabytes = 4
    capture_mb: Megabytes = 256
    drain: SecondsOrZero = 600
    drain_notice: SecondsOrZero = 10


class Intercept(Section, frozen=True):
    port: OrOff[Annotated[int, Meta(ge=0, le=65_535)] | None] = None
    hosts: list[Name] = field(default_factory=list)
    ca_dir: OrOff[Name | None] = None


class Settings(Policy, frozen=True, kw_only=True):
    listen: Name = "127.0.0.1:8741"
    upstreams: dict[str, Name | list[Name] | Upstream] = field(default_factory=dict)
    routes: list[RouteSettings] = field(default_factory=list)
    access: Access = Access()
    limits: Limits = Limits()
    intercept: OrOff[Intercept] = Intercept()
    capture: OrOff[Name | None] = None
