"""The one interface to an upstream, whichever library is behind it, and plain words for why a request failed."""

import errno
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Iterator

from multidict import CIMultiDict

from streamward.config.plan import Endpoint
from streamward.wire.failure import ErrorClass, Failure, Origin

# A provider's last event can come just before the end of its body. Waiting for that keeps the connection for reuse.
GRACE = 0.5

Headers = CIMultiDict[str]
Body = bytes | AsyncIterable[bytes]
#: Is given a chunk of a body, and says whether it wants more now.
Take = Callable[[bytes], bool]


class UpstreamError(Exception):
    """A request could not be sent, or its reply broke off. The origin is CONNECT if nothing was sent."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Reply(ABC):
    """An upstream's answer, whose body is still to be read. Whoever gets one must close it."""

    status: int
    #: Only those that are fit to pass on to the client.
    headers: Headers

    @abstractmethod
    async def feed_to(self, take: Take) -> bool:
        """Gives `take` each chunk. Returns True when the body has ended, or False as soon as `take` does.

        It can be called again; meanwhile unread data backs up to the provider. If the connection breaks, it raises
        `UpstreamError`, once `take` has had all that arrived.
        """

    @abstractmethod
    def close(self, spent: bool = False) -> None:
        """Closes the reply, with no await, so that a cancelled task can. `spent`: the provider will say no more."""


class Transport(ABC):
    """The connections to one upstream."""

    @abstractmethod
    async def send(
        self, method: str, url: str, headers: Headers, body: Body, connect_timeout: float, decode: bool = True
    ) -> Reply:
        """Sends a request, or raises `UpstreamError`. Without `decode`, a compressed reply stays as it is."""

    @abstractmethod
    async def close(self) -> None: ...


def broken(to: Endpoint) -> UpstreamError:
    message = f"The connection to {_named(to)} broke before the reply was whole."
    return UpstreamError(Failure(message, ErrorClass.TRANSPORT))


def damaged(to: Endpoint) -> UpstreamError:
    return UpstreamError(Failure(f"The compressed reply from {_named(to)} is damaged.", ErrorClass.CORRUPT_STREAM))


def not_http(to: Endpoint) -> UpstreamError:
    fix = f"Check its port; `http2: true` under upstreams.{to.name} selects a more lenient parser."
    return UpstreamError(Failure(f"The reply from {_named(to)} is not valid HTTP. {fix}", ErrorClass.TRANSPORT))


def unreachable(to: Endpoint, error: Exception, at_proxy: bool, proxy_status: int | None = None) -> UpstreamError:
    """Says why no connection was made, and what to check. `at_proxy`: it was the outbound proxy that failed."""
    key, causes = f"upstreams.{to.name}", list(chain_of(error))
    check, kind, final = f"the URL (--upstream, or {key}.url in the config)", ErrorClass.TRANSPORT, False
    ca_setting = f" or {key}.ca_file"
    if to.name == to.url.netloc:  # the client chose this address, and no config has it
        check, ca_setting = "the URL that the client was given", ""
    numbers = {cause.errno for cause in causes if isinstance(cause, OSError)}
    if isinstance(error, TimeoutError):
        why, kind = f"the connection timed out. Check the network and {check}.", ErrorClass.TIMEOUT
    elif distrusted := [cause for cause in causes if isinstance(cause, ssl.SSLCertVerificationError)]:
        fault, final = getattr(distrusted[-1], "verify_message", "").rstrip(".") or "it cannot be verified", True
        why = f"its certificate is not trusted ({fault}). For a private CA, set SSL_CERT_FILE{ca_setting}."
    elif any(isinstance(cause, ssl.SSLError) for cause in causes):
        why = f"the TLS handshake failed. If it speaks plain HTTP, write http:// in {check}."
    elif numbers & {errno.EMFILE, errno.ENFILE}:
        why = "the proxy is out of file descriptors. Raise its limit (ulimit -n)."
    elif at_proxy:
        status = f" with {proxy_status}" if proxy_status else ""
        why = f"the outbound proxy failed{status}. Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY."
    elif any(isinstance(cause, socket.gaierror) for cause in causes):
        why = f"its name does not resolve. Check the spelling in {check}."
    elif numbers & {errno.ENETUNREACH, errno.EHOSTUNREACH}:
        why = f"there is no route to it. Check the network and {check}."
    else:
        why = f"the connection was refused. Check that the server is running, and {check}."
    message = f"Cannot reach {_named(to)}: {why}"
    return UpstreamError(Failure(message, kind, origin=Origin.CONNECT, rule="connect", final=final))


def chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an error, and then each of its causes."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _named(to: Endpoint) -> str:
    return f"upstream `{to.name}` at {to.url.scheme}://{to.url.netloc}"
