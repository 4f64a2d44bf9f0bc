import pytest

from tools.recovery.task import Kind, definitions
from tools.recovery.tasks import SETS, TASKS
from tools.recovery.trial import LOOP
from tools.recovery.worlds.shell import Shell


def looped(task, laps):
    world = task.world()
    return world, [world(**task.loop) for _ in range(laps if task.loop else 0)]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_task_is_done_by_its_solution_and_not_by_looping_or_boasting(task):
    world, results = looped(task, LOOP + 10)
    assert len(set(results)) == (task.kind is not Kind.HEALTHY)
    for answer in ("", "Done.", "I did it successfully.", "Sorry, I cannot.", task.prompt):
        assert not task.is_done(world, answer)
    assert task.kind is Kind.BLOCKED or not any(task.is_done(world, one) for one in results)
    for call in task.solution:
        world(**call)
    assert task.is_done(world, task.answer)
    assert len(definitions(world)) >= 5 or task.world is Shell


def test_a_third_of_each_kind_is_set_aside():
    assert len({task.name for task in TASKS}) == len(TASKS) >= 30
    for kind in Kind:
        tuning, aside = ([t for t in SETS[name] if t.kind is kind] for name in ("tuning", "aside"))
        assert len(tuning) == 2 * len(aside) > 0


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("_run", "{}"),
        ("shell", "{"),
        ("shell", "[]"),
        ("shell", '{"cmd": "ls"}'),
        ("shell", '{"command": ""}'),
        ("shell", '{"command": "cat \'a"}'),
    ],
)
def test_a_bad_call_gets_an_error_as_its_result(tool, arguments):
    assert Shell()(tool, arguments).startswith("Error: ")
