"""A real browser on the real console. `CHROMIUM` names the program, if it is not on the path."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.proxy import PATIENCE_S

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture
async def browser(tmp_path):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install chromium, or name it in CHROMIUM."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program,
            env={"HOME": str(tmp_path), "PATH": os.defpath},
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        yield browser
        await browser.close()


@pytest.fixture
async def stranger(proxy, browser):
    """A page that has not signed in. A script's error or a breach of the policy fails the test."""
    context = await browser.new_context(base_url=str(proxy.service.admin_url))
    page, faults = await context.new_page(), []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    page.on("console", note)
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    assert faults == []


@pytest.fixture
async def page(proxy, stranger):
    await stranger.goto(proxy.service.sign_in_url)
    await expect(stranger.get_by_role("heading", name="Needs you")).to_be_visible()
    return stranger
