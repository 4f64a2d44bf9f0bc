"""The tasks that clients are given, and the scripted models that work on them."""

from tests.support.scripts import PREFIX

TASK = "Read the notes and sum them up."
NEXT_TASK = "Leave that file. Read birds.txt instead."
ANSWER = "The notes are about nature."
REASON = "This run was stopped before its task was finished."
NOTES = {
    "birds.txt": "Swifts sleep on the wing",
    "trees.txt": "Larches drop their needles",
    "tides.txt": "Neaps follow the quarter moon",
    "rocks.txt": "Basalt cools into columns",
    "winds.txt": "The mistral blows down a valley",
    "frogs.txt": "Tadpoles graze on algae",
}

BUILD_TASK = "Tell me how the build ends."
UNITS = ("arena", "buffer", "driver", "emitter", "hashing", "lexer", "options", "scope", "parser")
LOG = "".join(f"gcc -O2 -Wall -Iinclude -o build/{unit}.o -c src/{unit}.c\n" for unit in UNITS)
"""It is long and has no word of status, so only the sleeps show that this is a wait."""
BUILDING = "src/parser.c"
BUILT = "Wrote the archive"
LOOK = "tail build.log"
LOOKS = 15

ENDLESS = 40
"""A stuck model gives up after this many steps, so that a missed loop fails its test soon."""


def has_seen(seen, words):
    return any(words in text for text in seen.texts)


def reading(client, sandbox, *names):
    """A model that finishes only once the text of each file has reached it."""

    def script(seen):
        unread = [name for name in names if not has_seen(seen, NOTES[name])]
        return client.reads(sandbox, unread[0]) if unread else client.finish(ANSWER)

    return script


def was_refused(seen):
    return seen.texts[-1].startswith(PREFIX) and "did not run" in seen.texts[-1]


def looping(client, sandbox, moves, stuck):
    """A model that plays `moves` until the next task, and adds what it saw each time to `stuck`."""
    made = []

    def script(seen):
        if has_seen(seen, NEXT_TASK):
            return reading(client, sandbox, "birds.txt")(seen)
        stuck.append(seen)
        if not was_refused(seen):  # Otherwise it insists.
            made.append(next(moves))
        return made[-1] if len(stuck) < ENDLESS else client.finish("I give up.")

    return script


def waiting(client, sandbox, moves):
    """A model that plays `moves` until the log shows the end, after `LOOKS` unchanged looks."""
    log = sandbox.work / "build.log"
    log.write_text(LOG)

    def script(seen):
        if has_seen(seen, BUILT):
            return client.finish(ANSWER)
        if sum(text.count(BUILDING) for text in seen.texts) == LOOKS:
            log.write_text(f"{LOG}{BUILT}\n")
        return next(moves)

    return script


async def assert_left_alone(shown, upstream, proxy, requests):
    assert PREFIX not in shown
    assert ANSWER in shown
    assert [request.nudges for request in upstream.received] == [0] * requests
    assert await proxy.metric("interventions_total") == 0


def assert_halted_and_resumed(client, shown, upstream, stuck, by_step):
    print(f"{len(stuck)} upstream requests before the halt")
    assert len(stuck) <= by_step
    halt, _, afterwards = shown.partition(REASON)
    assert client.halt in halt
    assert ANSWER in afterwards
    assert len(upstream.received) == len(stuck) + 2
