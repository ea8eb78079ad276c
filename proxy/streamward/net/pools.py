"""A loaded config with its connection pools. A reload makes another, and the old one serves out its requests."""

from urllib.parse import SplitResult

from streamward.config.binding import bound_for, bound_to
from streamward.config.document import ConfigError
from streamward.config.plan import Config
from streamward.net.refusals import Refusal
from streamward.net.transport import Upstreams

# A pattern such as *.openai.azure.com fits any number of hosts, and each has a pool and a metric label.
_MOST_HOMES = 128


class Pools:
    """A config and its connections, also as they apply to clients that chose an upstream themselves."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.upstreams = Upstreams(config.endpoints)
        #: Requests in progress.
        self.users = 0
        self._bound: dict[SplitResult | str, tuple[Config, Upstreams]] = {}

    def bound_for(self, home: SplitResult | str) -> tuple[Config, Upstreams]:
        """Returns the config and the connections for a client that dialled this URL, or named this upstream."""
        if home not in self._bound:
            if len(self._bound) >= _MOST_HOMES and not isinstance(home, str):
                message = f"streamward has intercepted {_MOST_HOMES} hosts, its limit. Narrow intercept.hosts."
                raise Refusal(503, "too_many_hosts", message)
            config = bound_to(self.config, home) if isinstance(home, str) else bound_for(self.config, home)
            try:
                self._bound[home] = config, Upstreams(config.endpoints)
            except ConfigError as error:
                raise Refusal(502, "bad_ca_file", str(error)) from None
        return self._bound[home]

    async def close(self) -> None:
        await self.upstreams.close()
        for _, upstreams in self._bound.values():
            await upstreams.close()
