"""Every task, and the rule that sets a third of them aside from tuning."""

from tools.recovery.task import Kind
from tools.recovery.worlds import files, library, office, servers, shell, shop

TASKS = [task for world in (files, shop, servers, office, library, shell) for task in world.TASKS]

ASIDE = [task for kind in Kind for task in [one for one in TASKS if one.kind is kind][2::3]]
"""Every third task of each kind."""

SETS = {
    "all": TASKS,
    "tuning": [task for task in TASKS if task not in ASIDE],
    "aside": [task for task in TASKS if task in ASIDE],
}
