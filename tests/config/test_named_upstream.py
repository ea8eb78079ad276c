"""A client that uses one upstream's own base URL."""

import pytest

from streamward.config.binding import bound_to
from support.simulation import HOSTED, config_of

UPSTREAMS = {"local": {"url": "http://127.0.0.1:8000/v1"}, "hosted": {"url": HOSTED, "api_key_env": "SPARE_KEY"}}


@pytest.mark.parametrize(("routes", "reached"), [([], "local"), ([{"to": ["local", "hosted"]}], "local hosted")])
def test_its_prompts_leave_that_upstream_only_by_a_route_in_the_config(routes, reached):
    targets = bound_to(config_of(upstreams=UPSTREAMS, routes=routes), "local").plan("m").targets
    assert [target.endpoint.name for target in targets] == reached.split()
