"""Sends webhooks in the background, so that no request waits for one."""

import asyncio
import secrets
import time
from collections.abc import Sequence

import aiohttp

from loopwarden.config.settings import Settings
from loopwarden.config.webhooks import WebhookSettings
from loopwarden.gateway.recording.notices import Notice
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.policy import Mode
from loopwarden.telemetry.logs import log
from loopwarden.telemetry.metrics import Metrics
from loopwarden.webhooks import payloads

RETRY_AFTER_S: Sequence[float] = (1, 5, 25)
"""Short enough that the last try still comes within a hold's default timeout."""

TIMEOUT_S = 10.0
DRAIN_S = 3.0
MOST_WAITING = 256
MOST_AT_ONCE = 4
"""Both limits are for each webhook, so that one that is down holds up no other."""


class Receiver:
    """One webhook. The log knows it by its place in the list, since its URL may be a secret."""

    def __init__(self, settings: WebhookSettings) -> None:
        self.url, self.secret = settings.address(), settings.secret()
        self.name = ""
        self.waiting = 0
        self.overflowing = False
        self.concurrency = asyncio.Semaphore(MOST_AT_ONCE)


class WebhookSender:
    def __init__(self, metrics: Metrics, ledger: Ledger) -> None:
        self._ledger = ledger
        self.console_url = ""
        """Where links lead, unless the settings give the console a URL."""
        self._public_url: str | None = None
        self._results = metrics.webhooks
        self._receivers: dict[WebhookSettings, Receiver] = {}
        self._deliveries: set[asyncio.Task[None]] = set()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
            headers={"user-agent": "loopwarden"},
        )
        self._results.declare(payloads.EVENTS.values(), ("delivered", "failed", "dropped"))

    def configure(self, settings: Settings) -> None:
        self._public_url = settings.console.url
        self._receivers = {
            one: self._receivers.get(one) or Receiver(one) for one in settings.webhooks
        }
        for index, one in enumerate(settings.webhooks):
            self._receivers[one].name = f"webhooks.{index}"

    def send(self, notice: Notice) -> None:
        """Start a delivery to each webhook that wants this event, and return at once."""
        event = payloads.EVENTS.get(notice.action)
        for settings, receiver in self._receivers.items():
            if event is None or not settings.wants(event, notice.key, Mode.of(notice.shadow)):
                continue
            if receiver.waiting >= MOST_WAITING:
                self._results[event, "dropped"].inc()
                if not receiver.overflowing:
                    log.warning(f"{receiver.name} is too far behind, so new events are dropped.")
                receiver.overflowing = True
                continue
            receiver.waiting += 1
            delivery = asyncio.create_task(self._deliver(settings, receiver, notice))
            self._deliveries.add(delivery)
            delivery.add_done_callback(self._deliveries.discard)

    async def close(self) -> None:
        if self._deliveries:
            _, late = await asyncio.wait(self._deliveries, timeout=DRAIN_S)
            for delivery in late:
                delivery.cancel()
            await asyncio.gather(*late, return_exceptions=True)
            if late:
                log.warning(f"Webhook events left undelivered: {len(late)}.")
        await self._session.close()

    async def _deliver(self, settings: WebhookSettings, receiver: Receiver, notice: Notice) -> None:
        event, result = payloads.EVENTS[notice.action], "dropped"
        try:
            write = payloads.FORMATS[settings.format]
            task = await self._task_of(notice.run)
            body = write(notice, task, self._public_url or self.console_url, time.time())
            message_id = f"msg_{secrets.token_hex(12)}"
            for wait in (0, *RETRY_AFTER_S):
                await asyncio.sleep(wait)
                async with receiver.concurrency:
                    if settings not in self._receivers:
                        return
                    fault, may_retry = await self._post(receiver, message_id, body)
                if not may_retry:
                    break
            result = "failed" if fault else "delivered"
            if fault:
                log.warning(f"{receiver.name} did not take a {event} of run {notice.run}: {fault}.")
        finally:
            self._results[event, result].inc()
            receiver.waiting -= 1
            receiver.overflowing &= receiver.waiting > 0

    async def _task_of(self, run_id: str) -> str:
        """A later request may no longer show the task. Without the store, the post lacks it."""
        ledger = self._ledger
        if not ledger.transcripts.limit:
            return ""
        try:
            await ledger.flush()
            return (await ledger.attempt(lambda: ledger.store.tasks([run_id]))).get(run_id, "")
        except StoreError:
            return ""

    async def _post(self, receiver: Receiver, message_id: str, body: bytes) -> tuple[str, bool]:
        """Post once. Return what went wrong, if anything, and whether to try again."""
        headers = payloads.headers(message_id, body, receiver.secret, time.time())
        try:
            async with self._session.post(
                receiver.url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                if 200 <= reply.status < 300:
                    return "", False
                return f"status {reply.status}", reply.status >= 500 or reply.status in (408, 429)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return type(error).__name__, True  # Its message would quote the URL.
