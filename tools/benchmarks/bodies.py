"""What the largest and most awkward bodies do to a process whose memory is capped. Needs Linux."""

import asyncio
import resource

from aiohttp import ClientError

from loopwarden.config.memory import DEFAULT_MB, shares_of
from loopwarden.dialects.bodies import MOST_TEXT
from loopwarden.dialects.sizes import LONGEST_ARGUMENTS, MOST_MARKS
from tools.benchmarks.conversations import DIALECTS
from tools.benchmarks.footprint import peak_mb
from tools.benchmarks.load import loading
from tools.benchmarks.tables import figure, row, table
from tools.benchmarks.targets import Spoilt, loopwarden

CAP_MIB = 700
"""Of the address space, which is stricter than a container's limit."""
CHAT = DIALECTS["chat"]
LARGEST = shares_of(DEFAULT_MB).largest_body - 10_000
EMOJI, HALF_A_PAIR = "🙂".encode(), b"\\ud83d"


def _result(content, failures=0):
    """A history with one large result, and then a call that fails again and again."""
    results = ["@", *["Error: permission denied"] * failures]
    calls = [(f"call_{at}", "read_file", {"path": "a"}, one) for at, one in enumerate(results)]
    steps = b"".join(CHAT.step([call]) for call in calls)
    return CHAT.closed(CHAT.opening("Read it.") + steps.replace(b'"@"', content))


def _call(size):
    step = CHAT.step([("call_1", "write_file", {"text": "word " * (size // 5) + "🙂"}, "Done.")])
    return CHAT.closed(CHAT.opening("Write it.") + step)


def _text(size, ending=b""):
    return b'"%b%b"' % (b"word\\n " * (size // 7), ending)


def _images(text):
    image = b'{"type":"image_url","image_url":{"url":"data:image/png;base64,%b"}}'
    images = [image % (b"A" * ((LARGEST - len(text)) // 10))] * 10
    return b'[%b,{"type":"text","text":%b}]' % (b",".join(images), text)


def _like_an_image():
    """A result that is a JSON object is read as one text, whatever its fields."""
    return b'{"data":"%b","mood":"%b"}' % (b"A" * LARGEST, EMOJI)


MOST = MOST_TEXT - 10_000
CASES = {
    "Text": (lambda: _result(_text(100 << 20)), 1),
    "Text with an emoji": (lambda: _result(_text(LARGEST, EMOJI)), 1),
    "The most text that is read, with an emoji": (lambda: _result(_text(MOST, EMOJI)), 1),
    "The same, with half an emoji": (lambda: _result(_text(MOST, EMOJI + HALF_A_PAIR)), 1),
    "The longest call, with an emoji": (lambda: _call(LONGEST_ARGUMENTS - 100), 1),
    "Images": (lambda: _result(_images(_text(100))), 1),
    "Images and text, in a loop": (lambda: _result(_images(_text(MOST, EMOJI)), failures=3), 1),
    "Images, and half an emoji": (lambda: _result(_images(_text(MOST, EMOJI + HALF_A_PAIR))), 1),
    "Empty objects": (lambda: _result(b"[%b{}]" % (b"{}," * (MOST_MARKS // 2 - 100))), 1),
    "Two at once, of text that looks like an image": (lambda: _result(_like_an_image()), 2),
    "Twenty at once, of text with an emoji": (lambda: _result(_text(MOST, EMOJI)), 20),
}


async def bodies(options):
    caption = f"Large bodies, one after another, under a cap of {CAP_MIB} MiB:"
    table(caption, "Body", "MiB", "Outcome", "Peak so far, MB")
    async with loading(CHAT) as load:
        target = await load.start(loopwarden, options.ledger[0], None, True)
        resource.prlimit(target.pid, resource.RLIMIT_AS, (CAP_MIB << 20, CAP_MIB << 20))
        for name, (make, copies) in CASES.items():
            body = make()
            outcomes = await asyncio.gather(*(_outcome(load, target, body) for _ in range(copies)))
            if await target.metric("failed_open_total", part="internal"):
                raise Spoilt(f"Loopwarden has run out of memory, or into a fault: {name}.")
            said = ", ".join(sorted(set(outcomes)))
            row(name, f"{len(body) / (1 << 20):.0f}", said, figure([peak_mb(target.pid)]))


async def _outcome(load, target, body):
    try:
        async with load.request(target, body) as answer:
            await answer.read()
    except ClientError as error:
        raise Spoilt(f"Loopwarden gave no answer: {error!r}") from None
    if answer.status in (413, 503):
        return str(answer.status)
    if not answer.ok:
        raise Spoilt(f"Loopwarden gave status {answer.status}.")
    if answer.headers.get("x-loopwarden-action") == "nudge":
        return "nudged"
    return "supervised" if "x-loopwarden-run" in answer.headers else "passed on unread"
