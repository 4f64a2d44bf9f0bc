"""A hand-off and its hand-back, with every profile. One proxy serves all the cases."""

import json
from itertools import permutations

import pytest
import pytest_asyncio

from tests.support.agent import Agent
from tests.support.operator import Operator
from tests.support.profiles.bound import Bound
from tests.support.profiles.reasoners import Gemini
from tests.support.profiles.table import PROFILES
from tests.support.proxy import Proxy, http_session, listed
from tests.support.scripts import Call, Move
from tests.support.upstream import serving

pytestmark = pytest.mark.asyncio(loop_scope="module")

KINDS = {name: type(profile) for name, profile in PROFILES.items()} | {"gemini": Gemini}
WORDS = "Try the staging server."
BACK_AND_FORTH = ["own"] * 2 + (["strong"] * 2 + ["own"] * 2) * 2


def reads(seen):
    return Move("I will look. ", (Call("read", {"path": f"chapter-{seen.steps}"}),))


class Scene:
    def __init__(self, proxy, here, there):
        self.proxy, self.here, self.there = proxy, here, there
        self.answered = []

    async def play(self, own, strong, dialect, stream, key, **fields):
        """A person hands the run off twice, with a nudge. Returns the two models."""
        models = {"own": Bound(KINDS[own]()), "strong": Bound(KINDS[strong]())}
        self.answered = []
        for upstream in (self.here, self.there):
            upstream.profiles, upstream.script, upstream.refusals = models, self._script, []
        style, task = models["own"].profile.speaker(dialect), f"{own} {strong} {dialect} {stream}"
        agent = Agent(
            self.proxy.url, task=task, style=style, stream=stream, key=key, model="own", **fields
        )
        operator = Operator(self.proxy)
        try:
            await agent.run(2)
            for _ in range(2):
                await operator.command(agent.runs[-1], "pause")
                running = operator.start(agent, 4)
                decided = await operator.decide(await operator.hold(), "hand_off", WORDS)
                assert decided.status == 200
                await running
        finally:
            await operator.close()
            await agent.client.close()
        assert sum(text.count(WORDS) for text in self.here.seen[-1].texts) == 2
        return models.values()

    def _script(self, seen):
        self.answered.append(seen.model)
        return reads(seen)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def scene(tmp_path_factory):
    """The key `dummy-here` has its stronger model on its own upstream, and `dummy-there` not."""
    strong = {"model": "strong", "steps": 2}
    places = {"here": strong, "there": strong | {"upstream": "other"}}
    async with serving() as here, serving() as there, http_session() as http:
        settings = {
            "upstreams": {"other": {"base_url": there.url}},
            "policies": {name: {"escalation": {"hand_off": one}} for name, one in places.items()},
            "keys": [json.loads(listed(name, f"dummy-{name}", policy=name)) for name in places],
        }
        proxy = Proxy(tmp_path_factory.mktemp("handing"), here.url, http)
        await proxy.start(json.dumps(settings))
        yield Scene(proxy, here, there)
        await proxy.stop()


def has_its_reasoning(model):
    """Whether it was given back all that it had signed before its latest reply."""
    return len(model.signed - model.was_given) <= 1


@pytest.mark.parametrize(
    ("kind", "dialect"),
    [(name, dialect) for name, kind in KINDS.items() for dialect in kind.dialects],
)
async def test_two_models_of_one_provider(scene, kind, dialect, stream):
    own, strong = await scene.play(kind, kind, dialect, stream, "dummy-here")
    assert scene.answered == BACK_AND_FORTH
    assert has_its_reasoning(own) and has_its_reasoning(strong)
    # What these demand, a request does not show until they have replied or refused.
    assert not scene.here.refusals or kind in ("deepseek", "gemini", "qwen", "mistral")


CROSSINGS = [
    *((*pair, "chat") for pair in permutations(("gemini", "deepseek", "openrouter"), 2)),
    *(("mistral", strong, "chat") for strong in ("gemini", "deepseek", "openrouter")),
    ("qwen", "gemini", "chat"),
    ("openai", "qwen", "responses"),
    ("openai", "openai", "responses"),
    ("claude-browser", "claude-browser", "messages"),
]


@pytest.mark.parametrize(("own", "strong", "dialect"), CROSSINGS)
async def test_models_of_two_providers(scene, own, strong, dialect):
    models = await scene.play(own, strong, dialect, False, "dummy-there")
    assert scene.answered == BACK_AND_FORTH
    assert all(map(has_its_reasoning, models))
    assert scene.here.refusals == []


async def test_a_model_goes_on_after_a_nudge_that_it_has_signed_is_moved(scene):
    await scene.play("qwen", "openai", "responses", False, "dummy-there")
    assert scene.answered == BACK_AND_FORTH


async def test_a_client_is_not_given_content_in_a_form_that_is_new_to_it(scene, stream):
    await scene.play("deepseek", "mistral", "chat", stream, "dummy-there")
    assert "strong" in scene.answered and scene.answered.count("own") == len(BACK_AND_FORTH)


@pytest.mark.parametrize(
    ("kind", "dialect"), [("claude", "messages"), ("openai-computer", "responses")]
)
async def test_nothing_that_another_provider_has_sealed_enters_a_history(scene, kind, dialect):
    own = "claude-browser" if dialect == "messages" else "openai"
    _, strong = await scene.play(own, kind, dialect, False, "dummy-there")
    assert strong.signed and scene.answered.count("own") == len(BACK_AND_FORTH)
    assert scene.here.refusals == []


async def test_a_turn_with_a_budget_for_thinking_goes_on_without_it(scene):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    await scene.play("claude", "claude", "messages", False, "dummy-here", thinking=thinking)
    assert scene.answered == BACK_AND_FORTH
    assert scene.here.last.body["thinking"] == thinking
