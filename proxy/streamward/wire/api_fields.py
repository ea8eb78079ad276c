"""What a dialect says about the fields of its requests, so that a refused one can be dropped if that does no harm."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class ApiFields(NamedTuple):
    """Fields by their dotted paths. One that is in no group here is relied on, if it is `known`."""

    #: Those that steer sampling, each with its least and greatest valid value.
    sampling: Mapping[str, tuple[float, float]] = {}
    #: Those that say how much to reason or to write.
    effort: tuple[str, ...] = ()
    #: Those that ask for prompt caching.
    caching: tuple[str, ...] = ()
    #: Those that only label the request, or ask for more to be reported.
    reporting: tuple[str, ...] = ()
    #: The value at which a field asks for nothing.
    defaults: Mapping[str, Any] = {}
    #: Fields that can restrict the provider or be relied on, each with the values at which it may go.
    restricting: Mapping[str, tuple[Any, ...]] = {}
    #: Sets of fields that a model lacks either all or none of.
    together: tuple[tuple[str, ...], ...] = ()
    #: The names of the token limit, if it has several. Every server knows the first.
    limit_names: tuple[str, ...] = ()
    #: Top-level fields that choose who serves the request, or with which features.
    routing: tuple[str, ...] = ()
    #: Every top-level field that this API, a sibling of it or a common server defines.
    known: frozenset[str] = frozenset()
    #: Fields of a message, a block, a call or a tool that say nothing to the model.
    notes: tuple[str, ...] = ()
    #: Those of the notes that no server reads. SDKs add them when they turn a reply into a message.
    litter: tuple[str, ...] = ()
    #: The top-level fields that hold messages and tools, and the fields in which those hold blocks and calls.
    holders: tuple[str, ...] = ()
    nests: tuple[str, ...] = ()
    #: Fields of a message that some servers need even when they are null.
    nullable: tuple[str, ...] = ()
    #: The fields of a message that hold its plain reasoning and its list of calls, if the API has such.
    plain_reasoning: str = ""
    call_list: str = ""
    #: The header that turns on beta features, in lower case.
    beta_header: str = ""

    @property
    def optional(self) -> tuple[str, ...]:
        """The fields that an answer can do without."""
        return *self.sampling, *self.effort, *self.caching, *self.reporting
