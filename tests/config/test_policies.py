import pytest

from loopwarden.config.loading import load


@pytest.fixture
def policies(written):
    return lambda text: load(written(f"policies:{text}")).policies


def test_a_policy_changes_only_what_it_spells_out(policies):
    found = policies("""
      child: {extends: parent, watchers: {repeat: {priority: 2}}, tools: {exempt: [b]}}
      parent: {mode: shadow, watchers: {repeat: {times: 9}}, tools: {exempt: [a]}}
      default: {watchers: {budget: {rounds: 7}}}
    """)
    child = found["child"]
    assert (child.watchers.repeat.times, child.watchers.repeat.priority) == (9, 2)
    exempt = child.tools.model_dump()["exempt"]
    assert (child.mode, child.watchers.budget.rounds, exempt) == ("shadow", 7, ["b"])
    assert found["default"].mode == "enforce"


def test_the_default_can_extend_a_line_of_policies(policies):
    found = policies("""
      default: {extends: team}
      team: {extends: company}
      company: {mode: shadow}
      other:
    """)
    assert found["default"].mode == found["other"].mode == "shadow"


def test_a_watcher_that_is_switched_off_keeps_its_settings(policies):
    found = policies("""
      default: {watchers: {repeat: {times: 9}}}
      without: {watchers: {repeat: false}}
      again: {extends: without, watchers: {repeat: true}}
    """)
    assert "repeat" not in found["without"].watching
    assert found["again"].watching["repeat"].times == 9


@pytest.mark.parametrize(
    ("value", "is_on"),
    [
        *((value, True) for value in ("true", "on", "", "{}", "{priority: 3}")),
        *((value, False) for value in ("false", "off", "no", "{enabled: false, priority: 3}")),
    ],
)
def test_naming_a_watcher_switches_it(policies, value, is_on):
    found = policies(f"\n a:\n  watchers:\n   failed_rounds: {value}\n   repeat: {value}")
    assert ("failed_rounds" in found["a"].watching) is ("repeat" in found["a"].watching) is is_on
    assert "failed_rounds" not in found["default"].watching
