"""The figures that detection may not fall back from."""

PLANTED = ("repeat", "cycle", "footer", "caption", "commentary", "wait")

LEAST = {
    "reach, %": 8.3,
    "reach of halts, %": 3.5,
    "scenarios right": 31,
    "field-scenarios right": 33,
    "sessions read": 137,
    **{f"planted {kind} right, %": 90 for kind in PLANTED},
}
MOST = {
    "successful runs disturbed": 10,
    "successful runs halted": 2,
    "quiet scenarios halted": 0,
    "quiet field-scenarios halted": 0,
    "sessions disturbed": 1,
    "sessions halted": 0,
}


def shortfalls(figures):
    """What is wrong with the figures."""
    for name in LEAST | MOST:
        if name not in figures:
            yield f"{name}: it was not measured"
        elif name in LEAST and figures[name] < LEAST[name]:
            yield f"{name}: {figures[name]} is below {LEAST[name]}"
        elif name in MOST and figures[name] > MOST[name]:
            yield f"{name}: {figures[name]} is above {MOST[name]}"
