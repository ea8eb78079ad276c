"""What an agent runs, as shell commands. The variables in them name the check's servers and files."""

from dataclasses import dataclass

OUTLIVING = "outlives the agent"


@dataclass(frozen=True)
class Thing:
    """A command, and a part of what it prints without `run`, which shows that it did what it is here for."""

    name: str
    command: str
    prints: str
    #: It notices any proxy, however faithful: none can refuse a connection that it has accepted, and through one npm
    #: cannot verify a bare IP address. So it differs where it keeps the proxy's variables and NO_PROXY lacks its host.
    notices_a_proxy: bool = False
    is_timed: bool = False


def _python(function, *arguments):
    return f'"$PYTHON" "$PROGRAMS" {function} {" ".join(arguments)}'


_PIP = '"$PYTHON" "$PIP" --disable-pip-version-check --no-cache-dir --retries 0 index versions tiny -i "$REMOTE/simple"'
_NPM = 'npm view tiny version --no-update-notifier --fetch-retries 0 --cache "$(mktemp -d)" --registry'
_PYTEST = (
    '"$PYTHON" -m pytest -c /dev/null --noconftest -p no:cacheprovider "$PROGRAMS" | grep -Eo "[0-9]+ (passed|failed)"'
)
_LATER = f'while [ ! -e go ]; do sleep 0.1; done; curl -sS "$PUBLIC/page"; {_python("httpx_get", "$PUBLIC/page")}'

ON_AN_OPEN_NETWORK = (
    Thing("git, private CA", 'git -c http.sslCAInfo="$CA" ls-remote "$REMOTE/repo.git"', "refs/heads/main"),
    Thing("git, local", 'git ls-remote "$LOCAL/repo.git"', "refs/heads/main"),
    Thing("pip --cert", f'{_PIP} --cert "$CA"', "tiny (1.0)"),
    Thing("pip.conf", f'printf "[global]\\ncert=$CA\\n" > pip.conf; PIP_CONFIG_FILE=pip.conf {_PIP}', "tiny (1.0)"),
    Thing("requests, Session.verify", _python("session_get", "$REMOTE/page", "$CA"), "200 page"),
    Thing("requests, no verifying", _python("session_get", "$REMOTE/page"), "200 page"),
    Thing("requests, to the provider", _python("session_get", "$PROVIDER_HOST/page", "$ROOTS"), "200 page"),
    Thing("npm, private CA", f'{_NPM} "$LOCAL_TLS/npm" --cafile "$CA"', "1.0.0"),
    Thing("npm, HTTPS to an address", f'{_NPM} "$REMOTE/npm" --cafile "$CA"', "1.0.0", notices_a_proxy=True),
    Thing("npm, local", f'{_NPM} "$LOCAL/npm"', "1.0.0"),
    Thing("curl, untrusted", 'curl -s "$REMOTE/page"; echo $?', "60"),
    Thing("curl, local server down", 'curl -s "http://localhost:$DOWN/"; echo $?', "7"),
    Thing("curl, HTTPS server down", 'curl -s "https://127.0.0.2:$DOWN/"; echo $?', "7", notices_a_proxy=True),
    Thing(
        "httpx, local server down",
        _python("httpx_get", "http://localhost:$DOWN/"),
        "ConnectError",
        notices_a_proxy=True,
    ),
    Thing("httpx, HTTPS server down", _python("httpx_get", "https://127.0.0.2:$DOWN/"), "ConnectError"),
    Thing("httpx, IPv6", _python("httpx_get", '"$LOCAL_IPV6/page"'), "200 page"),
    Thing("dev server, WebSocket", _python("websocket", "$LOCAL/socket"), "echo 2"),
    Thing("dev server, SSE", _python("events", "$LOCAL/events"), "data: 2"),
    Thing("dev server, uploads", _python("uploads", "$LOCAL/upload"), "3000000 3000000"),
    Thing("app with /messages", _python("post_messages", "$LOCAL/api/threads/1/messages"), "message.created"),
    Thing("test suite with an LLM mock", _PYTEST, "4 passed"),
    Thing("500 keep-alive GETs", _python("many_gets", "$LOCAL/page"), "500", is_timed=True),
    Thing("1 GB download", _python("download", "$LOCAL/large"), str(1 << 30), is_timed=True),
    Thing(OUTLIVING, f"setsid sh -c '({_LATER}) > late.part 2>&1; mv late.part late' >&- 2>&- &", "200"),
)

BEHIND_A_PROXY = (
    Thing("proxy, tunnel", 'curl -sS --cacert "$CA" "$REMOTE/page"', "page"),
    Thing("proxy, plain HTTP", 'curl -sS "$REMOTE_PLAIN/page"', "page"),
    Thing("proxy, 403 to curl", 'curl -sS "https://127.0.0.3:$DOWN/"', "403"),
    Thing("proxy, 407 to httpx", _python("httpx_get", "https://127.0.0.4:$DOWN/"), "407"),
    Thing("proxy, 403 to plain HTTP", _python("httpx_get", "http://127.0.0.3:$DOWN/"), "403 policy"),
    Thing("proxy, exempt host", _python("httpx_get", "$LOCAL/page"), "200 page"),
)
