"""Starts the system's own browser, headless, with a scratch home and none of its background traffic."""

import os
import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from support.processes import PATIENCE, environment

IS_FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"
_QUIET_FIREFOX = {
    "network.dns.disabled": True,  # the tests' servers have addresses, not names
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


@asynccontextmanager
async def launched(home):
    """Playwright drives a stock Firefox through WebDriver BiDi, as the channel `moz-firefox`."""
    names = ("firefox-esr", "firefox") if IS_FIREFOX else ("chromium",)
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"needs {names[0]}, which .ci/tools installs")
    expect.set_options(timeout=PATIENCE * 1000)
    async with async_playwright() as playwright:
        kind = playwright.firefox if IS_FIREFOX else playwright.chromium
        options = {"channel": "moz-firefox", "firefox_user_prefs": _QUIET_FIREFOX} if IS_FIREFOX else {}
        env = environment(home, MOZ_REMOTE_SETTINGS_DEVTOOLS="1")
        async with await kind.launch(executable_path=program, env=env, **options) as browser:
            yield browser
