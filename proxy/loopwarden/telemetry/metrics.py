"""Every metric. Label values come from the configuration or a fixed list, never a client."""

from collections.abc import Iterable
from enum import StrEnum
from itertools import product
from typing import Generic, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from loopwarden.trajectory.usage import Usage

NAMESPACE = "loopwarden"
OTHER = "other"
"""The dialect of a route that is not supervised."""

UPSTREAM_ERRORS = (
    "unreachable",
    "timeout",
    "broken_reply",
    "status_4xx",
    "status_429",
    "status_5xx",
)

_UPSTREAM_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)
_OVERHEAD_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2)


class Lapse(StrEnum):
    """What has failed open."""

    BODY = "body"
    WATCHER = "watcher"
    PLUGIN = "plugin"
    STORE = "store"
    REVIEWER = "reviewer"
    INTERNAL = "internal"


class ReviewResult(StrEnum):
    OK = "ok"
    CONCERN = "concern"
    PROBLEM = "problem"
    OPINION = "opinion"
    BUSY = "busy"
    TIMEOUT = "timeout"
    FAILED = "failed"
    UNREADABLE = "unreadable"


M = TypeVar("M", Counter, Gauge, Histogram)


class Family(dict[tuple[str, ...] | str, M], Generic[M]):
    """A metric's series by their label values. `labels()` is too slow to call on every request."""

    def __init__(self, metric: M) -> None:
        self._metric: M = metric

    def __missing__(self, values: tuple[str, ...] | str) -> M:
        labels = (values,) if isinstance(values, str) else values
        series = self[values] = self._metric.labels(*labels)
        return series

    def declare(self, *values: Iterable[str]) -> None:
        """Starts every combination at zero, so that its first increase is seen as one."""
        for combination in product(*values):
            self._metric.labels(*combination)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._counter(
            "requests", "Requests, by what was done with them.", "key", "dialect", "action"
        )
        self.refusals = self._counter("refusals", "Requests that we refused.", "code")
        self.interventions = self._counter(
            "interventions",
            "Findings acted on, or in shadow mode recorded. A resend counts once.",
            *("key", "watcher", "action", "mode"),
        )
        self.recoveries = self._counter(
            "recoveries", "Stalls after which the run made real progress.", "key", "watcher", "mode"
        )
        self.stall_endings = self._counter(
            "stall_endings",
            "Stalls that have ended: the run `recovered`, `gave_up` or was `stopped`.",
            *("key", "ending", "mode"),
        )
        self.decisions = self._counter(
            "decisions", "Holds decided, by a `person` or a `timeout`.", "key", "outcome", "by"
        )
        self.open_holds = Family(
            self._gauge("open_holds", "Requests that wait for a person.", "key")
        )
        self.stuck_runs = Family(
            self._gauge(
                "stuck_runs",
                "Runs in a stall, or halted for one, that sent a request in the last five minutes.",
                *("key", "watcher", "mode"),
            )
        )
        self.tokens = self._counter(
            "tokens",
            "Tokens as upstreams report them, or else `estimated`. `input` includes `cached`.",
            "key",
            "kind",
        )
        self.cost = self._counter(
            "cost_usd", "US dollars spent by the `agent`, or by the `reviewer`.", "key", "by"
        )
        self.unpriced = self._counter(
            "unpriced_requests", "Requests to a model with no known price.", "key"
        )
        self.label_requests = self._counter(
            "label_requests", "Supervised requests, by a listed label.", "label", "value"
        )
        self.label_interventions = self._counter(
            "label_interventions",
            "Findings acted on, or in shadow mode recorded, by a listed label.",
            *("label", "value", "action", "mode"),
        )
        self.label_tokens = self._counter(
            "label_tokens", "Input and output tokens, by a listed label.", "label", "value"
        )
        self.label_cost = self._counter(
            "label_cost_usd", "US dollars spent by agents, by a listed label.", "label", "value"
        )
        self.group_runs = self._counter(
            "group_runs",
            "Under a control group: runs that `began`, that `stalled`, and whose stall `ended`.",
            *("key", "group", "event"),
        )
        self.tokens_after_stall = self._counter(
            "tokens_after_stall", "Under a control group: tokens after a stall.", "key", "group"
        )
        self.cost_after_stall = self._counter(
            "cost_after_stall_usd", "Under a control group: dollars after a stall.", "key", "group"
        )
        self.reviews = self._counter(
            "reviews",
            "Questions to the reviewer: `ok`, `concern`, `problem`, an `opinion` for a person, "
            "or `busy`, `timeout`, `failed`, `unreadable`.",
            *("key", "result"),
        )
        self.review_duration = self._histogram(
            "review_duration", "Time to the reviewer's answer.", _UPSTREAM_BUCKETS, "upstream"
        )
        self.repairs = self._counter(
            "repairs",
            "Repairs and hooks' rewrites made, or in shadow mode recorded.",
            *("key", "kind", "mode"),
        )
        self.edits_dropped = self._counter(
            "edits_dropped", "Edits whose step has left the history.", "key"
        )
        self.edits_refused = self._counter(
            "edits_refused",
            "Requests that an upstream refused with our edits, and took in another form.",
            "upstream",
        )
        self.edits_revised = self._counter(
            "edits_revised",
            "Edits that were moved or withdrawn, by their new `form`.",
            *("key", "kind", "form"),
        )
        self.upstream_errors = self._counter(
            "upstream_errors", "Upstream requests that went wrong.", "upstream", "kind"
        )
        self.failed_open = self._counter(
            "failed_open", "Faults after which the request went on regardless.", "part"
        )
        self.webhooks = self._counter(
            "webhooks", "Webhook events: `delivered`, `failed` or `dropped`.", "event", "result"
        )
        self.reloads = self._counter("config_reloads", "Reloads of the configuration.", "result")
        self.cache_misses = Counter(
            "cache_misses",
            "Requests of a known run whose earlier steps all had to be read again.",
            namespace=NAMESPACE,
            registry=self.registry,
        )
        self.cache_evictions = self._counter(
            "cache_evictions",
            "Runs that made room in the cache: `idle` ones, and live ones that were `packed`, "
            "lost their watchers' state (`unwatched`) or were `dropped`.",
            "kind",
        )
        self.cache_bytes = self._gauge("cache_bytes", "The estimated size of the cached runs.")
        self.first_byte = self._histogram(
            "upstream_first_byte", "Time to an upstream's headers.", _UPSTREAM_BUCKETS, "upstream"
        )
        self.latency = self._histogram(
            "upstream_duration", "Time to an upstream's last byte.", _UPSTREAM_BUCKETS, "upstream"
        )
        self.overhead = self._histogram(
            "overhead", "Time from a request's body to its verdict.", _OVERHEAD_BUCKETS, "dialect"
        )
        self.store_time = self._histogram(
            "store_operation",
            "Time that a `read` or a `write` of the ledger's store takes, even if it fails.",
            _OVERHEAD_BUCKETS,
            "operation",
        )
        self.open_streams = self._gauge("open_streams", "Replies that are being streamed.")
        self.config_ok = self._gauge("config_ok", "0 while the file's latest edit is refused.")
        self.store_up = self._gauge("store_up", "0 while the ledger's store is failing.")
        self.config_ok.set(1)
        self.store_up.set(1)
        self.failed_open.declare(Lapse)
        self.store_time.declare(("read", "write"))
        self.cache_evictions.declare(("idle", "packed", "unwatched", "dropped"))
        self.reloads.declare(("ok", "error"))

    def count_tokens(self, key: str, usage: Usage) -> None:
        self.tokens[key, "input"].inc(usage.input)
        self.tokens[key, "output"].inc(usage.output)
        if usage.cached:
            self.tokens[key, "cached"].inc(usage.cached)

    def total(self, counter: str, **labels: str) -> int:
        """The sum of a counter's series that have these labels."""
        families = self.registry.restricted_registry([f"{NAMESPACE}_{counter}_total"]).collect()
        samples = (sample for family in families for sample in family.samples)
        return int(sum(one.value for one in samples if labels.items() <= one.labels.items()))

    def _counter(self, name: str, about: str, *labels: str) -> Family[Counter]:
        return Family(Counter(name, about, labels, NAMESPACE, registry=self.registry))

    def _gauge(self, name: str, about: str, *labels: str) -> Gauge:
        return Gauge(name, about, labels, NAMESPACE, registry=self.registry)

    def _histogram(
        self, name: str, about: str, buckets: tuple[float, ...], label: str
    ) -> Family[Histogram]:
        histogram = Histogram(
            name, about, [label], NAMESPACE, unit="seconds", registry=self.registry, buckets=buckets
        )
        return Family(histogram)
