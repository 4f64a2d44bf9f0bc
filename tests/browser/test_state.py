"""The console shows the state of things."""

from playwright.async_api import expect

from tests.browser.looking import fact, open_section
from tests.support import chat
from tests.support.operator import policy
from tests.support.proxy import listed
from tests.support.scripts import Move, healthy


async def test_a_refused_configuration_is_on_every_page_until_it_is_mended(proxy, page):
    await proxy.restart(policy())
    run = (await proxy.send(chat.loop(0))).run
    await proxy.reconfigure(policy(wachers={}))
    for address in ("/", "/runs", f"/runs/{run}", "/runs/0000", "/spend", "/policies"):
        await page.goto("about:blank")
        await page.goto(f"/#{address}")
        await expect(page.get_by_role("alert")).to_contain_text("did you mean `watchers`?")
    await expect(page.get_by_role("alert")).to_contain_text("previous configuration still applies")
    await proxy.reconfigure(policy())
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_an_upstreams_error_ends_a_run_and_a_retry_ends_in_its_answer(proxy, page, upstream):
    run = (await proxy.send(chat.loop(0))).run
    upstream.answer_with(status=500, text='{"error": {"message": "The <b>GPU</b> fell over."}}')
    await proxy.send(chat.loop(1))
    await page.goto(f"/#/runs/{run}")
    await expect(fact(page, "State")).to_have_text("failed")
    await expect(page.locator(".event")).to_contain_text("status 500.The <b>GPU</b> fell over.")
    upstream.handler = None
    await proxy.send(chat.loop(1))
    await expect(fact(page, "State")).to_have_text("answered")
    await expect(page.get_by_label("Final answer")).to_contain_text("Done.")


async def test_an_old_run_keeps_its_policy_and_is_found_by_its_keys_new_name(proxy, page):
    policies = "policies: {trial: {mode: shadow}, strict: {}}"
    await proxy.restart(f"{policies}\nkeys: [{listed('ci', policy='trial')}]")
    await proxy.send(chat.loop(0))
    await proxy.restart(f"{policies}\nkeys: [{listed('builds', policy='strict')}]")
    await open_section(page, "Report")
    await page.get_by_role("link", name="builds").click()
    await page.get_by_role("link", name="Ship it.").click()
    await expect(fact(page, "Policy")).to_have_text("trialshadow(changed since)")


async def test_a_budgets_halt_shows_the_models_summary(proxy, page, upstream, new_agent):
    await proxy.restart(policy(watchers={"budget": {"rounds": 2}}))
    upstream.script = lambda seen: healthy(9)(seen) if seen.may_call else Move("Two are read.")
    agent = new_agent()
    agent.offer(read={"path": {"type": "string"}})
    await agent.run()
    await page.goto(f"/#/runs/{agent.runs[0]}")
    halt = page.locator(".event", has_text="Halted")
    await expect(halt).to_contain_text("asked to sum up, and said:Two are read.")


async def test_token_counts_are_exact(proxy, page, upstream):
    usage = '{"choices": [], "usage": {"prompt_tokens": 12000, "completion_tokens": 345}}'
    upstream.answer_with(text=usage, content_type="application/json")
    await page.goto(f"/#/runs/{(await proxy.send(chat.loop(0))).run}")
    await expect(fact(page, "Tokens")).to_have_text("12,345(12,000 in; 345 out)")
    await open_section(page, "Report")
    await expect(page.get_by_role("region", name="By key")).to_contain_text("12,345")


async def test_the_empty_page_names_the_real_port(proxy, page):
    await expect(page.locator(".empty pre")).to_contain_text(f"OPENAI_BASE_URL={proxy.url}/v1")


async def test_the_menu_keeps_its_words_whole_with_large_text(page):
    await page.set_viewport_size({"width": 390, "height": 800})
    await page.evaluate("document.documentElement.style.fontSize = '200%'")
    boxes = [await one.bounding_box() for one in await page.locator(".top nav a").all()]
    assert len(boxes) == 4
    assert all(box["height"] < 80 and box["x"] + box["width"] <= 390 for box in boxes)
