"""The status page, in a real browser: Chromium, or Firefox if the variable TEST_BROWSER says `firefox`."""

import asyncio
import base64
import re

import pytest
from playwright.async_api import expect

from streamward.demo.script import HANG, Reply, error, stream
from support.browsers import IS_FIREFOX, launched
from support.processes import gated
from support.simulation import chat, simulate
from support.watching import Watcher

HTML = "<img src=x onerror=alert(1)><script>alert(2)</script>"
TOKEN = "a-token-for-the-page"
BASIC = "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
CUT_OFF = """[document.documentElement, ...document.querySelectorAll("header, main *:not(.gauge)")]
    .filter((one) => one.clientWidth && one.scrollWidth > one.clientWidth + 1)
    .map((one) => one.outerHTML.slice(0, 80))"""
FOCUS_IS_IN_SIGHT = """document.activeElement.getBoundingClientRect().top
    >= document.querySelector("header").getBoundingClientRect().bottom"""
# WCAG's ratio, with each text's backgrounds painted one over another.
LOWEST_CONTRAST = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    const lightness = (...colours) => {
        for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
        const linear = [...pen.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
    };
    const grounds = (one) => (one ? [...grounds(one.parentElement), getComputedStyle(one).backgroundColor] : []);
    const texts = [...document.querySelectorAll("body *")].filter((one) => one.offsetWidth && one.innerText);
    const ratios = texts.map((one) => lightness(getComputedStyle(one).color) / lightness(...grounds(one)));
    return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture
async def browser(stack, tmp_path):
    return await stack.enter_async_context(launched(tmp_path))


async def signed_in(browser, server):
    page = await browser.new_page()
    await page.goto(server.url.replace("//", f"//me:{TOKEN}@") + "/streamward/", wait_until="commit")
    await expect(page.get_by_role("status")).to_have_text("Live")
    return page


async def test_the_page_follows_a_turn_from_empty_to_incident_behind_a_token(browser, provider, http, start_proxy):
    upstreams = {"main": {"url": provider.url, "context_window": 200}}
    server = await start_proxy({"STREAMWARD_TOKEN": TOKEN}, upstreams=upstreams)
    http.headers["X-Streamward-Token"] = TOKEN
    page = await signed_in(browser, server)
    complaints, fetched = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda thrown: complaints.append(thrown))
    page.on("request", lambda request: fetched.append(request.url))
    await page.goto(server.url)
    await expect(page.locator("#welcome")).to_be_visible()
    await expect(page.locator("#example")).to_contain_text(server.base_url)
    await expect(page.locator("#token")).to_be_visible()
    assert not +server.observer.tally.refusals, "signing in is no refusal"

    more, end = asyncio.Event(), asyncio.Event()
    first = [chat.opening(), chat.usage(40, 0), *chat.text("word " * 16)]
    provider.play(
        error(429, f"Rate limit reached. {HTML}"),
        Reply(gated(first, gated(chat.text("more " * 64), chat.ending(), end), more)),
    )
    turn = asyncio.create_task(Watcher(http, server).turn(model=HTML))
    gauge = page.get_by_role("meter")
    await expect(gauge).to_have_attribute("aria-valuenow", "30")
    await expect(page.locator(".stream b")).to_have_text(HTML)
    shown_id = await page.locator(".stream [data-slot=id]").text_content()
    more.set()
    await expect(gauge).to_have_attribute("aria-valuenow", "70")
    await expect(gauge.locator(".output")).to_have_attribute("style", "width: 50%;")
    end.set()

    incident = page.locator(".incident")
    await expect(incident.locator("[data-slot=id]")).to_have_text(await turn)
    assert shown_id == await turn
    await expect(incident.locator("q").first).to_contain_text("Rate limit reached. <img")
    await expect(incident.locator("b")).to_have_text(HTML)
    await expect(incident.locator(".result")).to_have_text(["429 rate limit", "ok"])
    await expect(incident.locator("[data-slot=rule]").first).to_have_text("rate-wording")
    await expect(page.locator(".target [data-slot=model]")).to_have_text(HTML)
    await expect(page.locator(".stream")).to_have_count(0)
    assert await page.locator("main img, main script").count() == 0
    assert not complaints
    assert all(url.startswith(f"{server.url}/streamward") for url in fetched[1:] if url != f"{server.url}/")

    backgrounds = set()
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2 or IS_FIREFOX, "only in Firefox can the driver not choose a scheme"


async def test_nothing_moves_under_the_reader_and_no_row_shows_twice(browser, provider, http, start_proxy):
    provider.play(error(400, "No."))
    watcher, page = Watcher(http, await start_proxy()), await browser.new_page()
    ids = [await watcher.turn() for _ in range(45)]
    await page.goto(f"{watcher.server.url}/streamward/")
    shown, newer = page.locator(".incident [data-slot=id]"), page.locator("#newer")
    await expect(shown).to_have_count(45)
    await page.evaluate("scrollTo(0, 120)")
    before = await shown.first.bounding_box()
    ids.append(await watcher.turn())
    await expect(newer).to_have_text("Show 1 new incident")
    assert await shown.first.bounding_box() == before

    row = page.locator(f'.incident[data-key="{ids[21]}"]')
    await row.evaluate("row => row.scrollIntoView({block: 'center'})")
    before = await row.bounding_box()
    ids += [await watcher.turn() for _ in range(50)]
    watcher.server.observer.reloaded(False)  # its banner takes room above the reader
    await expect(page.locator(".notice")).to_have_count(1)
    await expect(newer).to_have_text("Show 50 new incidents")
    await expect(shown).to_have_text(ids[44::-1])
    assert (await row.bounding_box())["y"] == pytest.approx(before["y"], abs=1)

    await row.get_by_role("link").evaluate("link => link.click()")  # the driver's own click may scroll first
    await expect(shown).to_have_text([ids[21]])
    await page.evaluate("history.back()")
    await expect(shown).to_have_text(ids[44::-1])
    assert (await row.bounding_box())["y"] == pytest.approx(before["y"], abs=1)

    await row.get_by_role("link").focus()
    for _ in range(8):
        await page.keyboard.press("Shift+Tab")
        assert await page.evaluate(FOCUS_IS_IN_SIGHT)

    await row.locator("q").select_text()
    await expect(page.get_by_role("status")).to_have_text("Paused while text is selected")
    assert await page.evaluate("String(getSelection())") == "No."
    await page.evaluate("getSelection().removeAllRanges()")
    await newer.click()
    await expect(shown).to_have_text(ids[:-51:-1])

    await page.context.set_offline(True)
    await expect(page.get_by_role("status")).to_contain_text("Not connected")
    for control in (page.get_by_role("status"), page.get_by_role("button", name="Pause")):
        await expect(control).to_be_in_viewport()
    await page.context.set_offline(False)
    await expect(page.get_by_role("status")).to_have_text("Live")
    await expect(page.locator(".incident")).to_have_count(50)


async def test_an_old_failure_is_found_and_linked_and_all_is_legible_at_any_width(browser, provider, http, start_proxy):
    watcher, page = Watcher(http, await start_proxy()), await browser.new_page()
    observer, long_name = watcher.server.observer, "vendor/" + "long-model-name_" * 5
    provider.play(error(503, "The cluster " + "is-still-overloaded/" * 9, "busy", x_request_id="req_" + "9" * 60))
    failed = await watcher.turn(model=long_name)
    observer.closed(simulate(stream(chat.opening(), chat.text("Cut sh")), mode="observe", memory=observer.memory).turn)
    observer.reloaded(False)
    provider.play(chat.answer("<think>Hm.</think>Hi"))
    await watcher.turn(model=long_name)
    provider.play(stream(chat.opening(), HANG))
    hanging = asyncio.create_task(watcher.turn(model=long_name))
    await page.goto(f"{watcher.server.url}/streamward/")
    await expect(page.locator(".stream")).to_have_count(1)
    await expect(page.locator(".notice", has_text="reload failed")).to_be_visible()
    await expect(page.locator("#target-count")).to_have_text("2")
    await expect(page.locator(".model dd")).to_contain_text(["1 in 1 turn: 1 transport", "1 came", "1 resume", "more"])
    await expect(page.locator(".badge")).to_have_text(["mended", "observed", "failed"])
    await expect(page.locator("#whole-note")).to_have_text("of 2 turns")
    for name in ("Targets", "Live streams", "Recent incidents"):
        await expect(page.get_by_role("region", name=name)).to_be_visible()
    for width, scheme in ((390, "light"), (1920, "dark")):
        await page.set_viewport_size({"width": width, "height": 900})
        await page.emulate_media(color_scheme=scheme)
        assert await page.evaluate(CUT_OFF) == []
        assert await page.evaluate(LOWEST_CONTRAST) >= 4.5

    await page.get_by_role("button", name="Pause").click()
    await page.locator("#whole").evaluate("figure => figure.textContent = '96.7%'")
    for width in (861, 980, 1100):
        await page.set_viewport_size({"width": width, "height": 900})
        assert (await page.locator("#whole").bounding_box())["height"] < 50
        assert await page.evaluate(CUT_OFF) == []

    await page.get_by_role("link", name="Provider failures").click()
    await expect(page.locator(".badge")).to_have_text(["observed", "failed"])
    await page.get_by_role("searchbox").fill("CLUSTER")
    await expect(page.locator(".incident [data-slot=id]")).to_have_text([failed])
    await page.get_by_role("link", name=failed).click()
    await expect(page).to_have_url(f"{watcher.server.url}/streamward/#{failed}")
    await page.reload()
    await expect(page.locator(".incident")).to_contain_text(["Every target has had its tries"])
    await page.get_by_role("searchbox").fill("100% nothing")
    await expect(page.locator(".incident")).to_have_count(0)
    hanging.cancel()


async def test_an_outage_and_a_drain_raise_banners_and_signing_in_raises_none(browser, provider, http, start_proxy):
    upstreams = {"main": {"url": provider.url, "api_key_env": "KEY"}}
    server = await start_proxy({"STREAMWARD_TOKEN": TOKEN, "KEY": "k"}, upstreams=upstreams, retry={"skip_after": 2})
    http.headers["X-Streamward-Token"] = TOKEN
    watcher, page = Watcher(http, server), await signed_in(browser, server)
    assert TOKEN not in await page.evaluate("[...document.links].map((link) => link.href).join()")
    async with http.get(
        f"{server.url}/favicon.ico", headers={"X-Streamward-Token": "", "Authorization": BASIC}
    ) as icon:
        assert icon.status == 200, "a browser asks for it beside /metrics"
    assert not (+server.observer.tally.refusals or provider.requests)

    provider.play(error(402, "Insufficient Balance"))
    for _ in range(2):
        await watcher.turn()
    banner = page.locator(".notice")
    await expect(banner).to_have_text(
        re.compile(r"main \(m\) has been down since [\d:]+: billing\. Last tried \S+ s ago")
    )
    await banner.get_by_role("link").click()
    await expect(page.locator(".incident q")).to_have_text(["Insufficient Balance"] * 2)
    provider.play(chat.answer("Hi"))
    await watcher.turn()
    await expect(banner).to_have_count(0)

    server.gateway.readiness.withdraw(0)
    await expect(page.get_by_role("status")).to_have_text("Draining")


async def test_own_pages_allow_only_their_own_scripts_and_serve_no_other_file(provider, http, start_proxy):
    url = (await start_proxy()).url
    async with http.get(f"{url}/streamward/") as page:
        policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    for path in ("nothing", "..%2flog.py", "page/index.html"):
        async with http.get(f"{url}/streamward/{path}") as response:
            assert response.status == 404
    assert not provider.requests
