"""What the largest and most awkward bodies do to a process whose memory is capped. Needs Linux."""

import asyncio
import resource

from aiohttp import ClientError

from loopwarden.config.memory import DEFAULT_MB, shares_of
from loopwarden.dialects.sizes import MOST_MARKS, MOST_TEXT
from tools.benchmarks.conversations import DIALECTS
from tools.benchmarks.load import loading
from tools.benchmarks.tables import figure, row, table
from tools.benchmarks.targets import Spoilt, loopwarden

CAP_MIB = 700
"""Of the address space, which is stricter than a container's limit."""
CHAT = DIALECTS["chat"]
LARGEST = shares_of(DEFAULT_MB).largest_body - 10_000
EMOJI, HALF_A_PAIR = "🙂".encode(), b"\\ud83d"


def _result(content):
    step = CHAT.step([("call_1", "read_file", {"path": "a"}, "@")])
    return CHAT.closed(CHAT.opening("Read it.") + step.replace(b'"@"', content))


def _text(size, ending=b""):
    return b'"%b%b"' % (b"word\\n " * (size // 7), ending)


def _images(text):
    image = b'{"type":"image_url","image_url":{"url":"data:image/png;base64,%b"}}'
    images = [image % (b"A" * ((LARGEST - len(text)) // 10))] * 10
    return b'[%b,{"type":"text","text":%b}]' % (b",".join(images), text)


def _two_parts():
    return b'[{"text":"%b"},{"text":"%b"}]' % (b"A" * LARGEST, EMOJI)


MOST = MOST_TEXT - 10_000
CASES = {
    "Text": (lambda: _text(100 << 20), 1),
    "Text with an emoji": (lambda: _text(LARGEST, EMOJI), 1),
    "The most text that is read, with an emoji": (lambda: _text(MOST, EMOJI), 1),
    "Images": (lambda: _images(_text(100)), 1),
    "Images, and text with half an emoji": (lambda: _images(_text(MOST, EMOJI + HALF_A_PAIR)), 1),
    "One word, and an emoji in another part": (_two_parts, 1),
    "Empty objects": (lambda: b"[%b{}]" % (b"{}," * (MOST_MARKS // 2 - 100)), 1),
    "Twenty at once, each with an emoji": (lambda: _text(MOST, EMOJI), 20),
}


async def bodies(options):
    caption = f"Large bodies, one after another, under a cap of {CAP_MIB} MiB:"
    table(caption, "Body", "MiB", "Outcome", "Peak so far, MB")
    async with loading(CHAT) as load:
        target = await load.start(loopwarden, options.ledger[0], None, True)
        resource.prlimit(target.pid, resource.RLIMIT_AS, (CAP_MIB << 20, CAP_MIB << 20))
        for name, (content, copies) in CASES.items():
            body = _result(content())
            outcomes = await asyncio.gather(*(_outcome(load, target, body) for _ in range(copies)))
            if await target.metric("failed_open_total", part="internal"):
                raise Spoilt(f"Loopwarden has run out of memory, or into a fault: {name}.")
            said = ", ".join(sorted(set(outcomes)))
            row(name, f"{len(body) / (1 << 20):.0f}", said, figure([target.peak_mb()]))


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
    return "supervised" if "x-loopwarden-run" in answer.headers else "passed on unread"
