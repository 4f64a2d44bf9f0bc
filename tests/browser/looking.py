"""Finding things on a page."""

from playwright.async_api import expect


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def fact(page, label):
    return page.locator(".page > .facts > div", has=page.get_by_text(label, exact=True)).locator(
        "dd"
    )


async def polls(page, count):
    for _ in range(count):
        async with page.expect_response("**/api/status"):
            pass


async def middle_of(target):
    """Where a person would point, once the button takes clicks."""
    await expect(target).to_be_enabled()
    box = await target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def open_section(page, name):
    """Waits until the last page has gone, since it may hold what is looked for next."""
    link = page.get_by_role("banner").get_by_role("link", name=name, exact=True)
    await link.click()
    await expect(link).to_have_attribute("aria-current", "page")
