"""The figures that detection may not fall back from."""

import re

FLOORS = [
    ("successful runs disturbed", r"alarms: +(\d+) of", 0, 12),
    ("reach", r"alarms:.*reach ([\d.]+)%", 6.6, 100),
    ("successful runs halted", r"halts: +(\d+) of", 0, 2),
    ("reach of halts", r"halts:.*reach ([\d.]+)%", 3.5, 100),
    ("scenarios right", r"scenarios: (\d+) of", 30, 32),
]


def shortfalls(report):
    """What is wrong with the scorer's report."""
    for name, pattern, least, most in FLOORS:
        found = re.search(pattern, report)
        if found is None:
            yield f"{name}: the report does not give it"
        elif not least <= float(found[1]) <= most:
            yield f"{name}: {found[1]} is outside {least} to {most}"
