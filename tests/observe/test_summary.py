"""The last lines of `run`."""

from streamward.demo.script import RESET, error, stream
from support.simulation import chat
from support.watching import Watcher


async def test_it_names_the_model_that_answered_in_place_of_another_and_what_that_cost(
    start_proxy, provider, spare, http
):
    upstreams = {"main": {"url": provider.url}, "spare": {"url": spare.url}}
    routes = [{"model": "m", "to": ["main", {"upstream": "spare", "model": "small"}]}]
    server = await start_proxy(upstreams=upstreams, routes=routes, retry={"attempts": 1})
    half_a_call = stream(chat.opening(), chat.call("f", '{"a": "long enough')[:2], chat.usage(700, 10), RESET)
    provider.play(chat.answer("Hi"), half_a_call, error(503, "Overloaded"))
    spare.play(chat.answer("Hi"))
    await Watcher(http, server).turn()
    assert server.observer.summary() == "streamward guarded 1 turn: 1 clean."
    for _ in range(2):
        await Watcher(http, server).turn()
    assert server.observer.summary().splitlines()[-2:] == [
        "  small at spare answered 2 turns in place of m at main.",
        "  Extra requests: 2. Tokens wasted: about 710 uncached and 0 cached.",
    ]
