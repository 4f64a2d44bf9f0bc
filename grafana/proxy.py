"""For those who run the proxy."""

from grafana.layout import JOB, KEY, Dashboard, Variable
from grafana.panels import Bars, Graph, Link, Stat, Unit
from grafana.queries import Series, ours, ranked, share, standard

REPLICA = Variable("instance", "Replica", 'loopwarden_store_up{job=~"$job"}')


def _of(name: str, *variables: str) -> Series:
    return ours(name, "instance", *variables)


requests = _of("requests_total", "key")
errors = _of("upstream_errors_total")
answered = _of("upstream_first_byte_seconds_count")
failures = errors.where('kind!="status_4xx"')
unanswered = errors.where('kind=~"unreachable|timeout"')
overhead = _of("overhead_seconds")
lapses = _of("failed_open_total")
store_up = _of("store_up")
reviews = _of("reviews_total", "key")

BAD_FROM_ONE = [(0, "green"), (1, "red")]
ALL_KEYS = " Not narrowed by key."

HEADLINES = (
    Stat(
        "Replicas up",
        "Replicas that answered Prometheus's latest scrape.",
        {"replicas": standard("up", "instance").now()},
        empty="No data",
        colours=[(0, "red"), (1, "green")],
    ),
    Stat(
        "Requests",
        "In this period, on every route. One that is refused for its key is not counted.",
        {"requests": requests.count()},
        empty="No data",
        link=Link("Runs", "runs"),
    ),
    Stat(
        "Upstream failures",
        "The share of upstream requests in this period that got a 429, a 5xx, a broken reply or "
        "none. Other 4xx replies are the client's doing." + ALL_KEYS,
        {"share": share(failures.count(), f"{answered.count()} + {unanswered.count()}")},
        Unit.SHARE,
        empty="No requests",
        colours=[(0, "green"), (0.01, "orange"), (0.1, "red")],
    ),
    Stat(
        "Overhead p99",
        "From a request's body to its verdict, over this period. Time in a hold is left out."
        + ALL_KEYS,
        {"p99": overhead.quantile(0.99, over="$__range")},
        Unit.SECONDS,
        empty="No requests",
        colours=[(0, "green"), (0.1, "orange"), (0.5, "red")],
    ),
    Stat(
        "Failed open",
        "Faults in this period after which a request went on with less supervision." + ALL_KEYS,
        {"faults": lapses.count()},
        empty="No data",
        colours=BAD_FROM_ONE,
    ),
    Stat(
        "Replicas without the store",
        "They forward and halt, but issue no new nudge and open no hold.",
        {"replicas": f"sum(1 - {store_up})"},
        empty="No data",
        colours=BAD_FROM_ONE,
    ),
)

TRAFFIC = (
    Graph(
        "Requests, by action",
        "What was done with each request. It is counted when it ends.",
        {"{{action}}": requests.if_moved(requests.rate("action"), "action")},
        Unit.PER_SECOND,
        stacked=True,
    ),
    Graph(
        "Requests, by dialect",
        "`other` is a route that is passed on without supervision.",
        {"{{dialect}}": requests.if_moved(requests.rate("dialect"), "dialect")},
        Unit.PER_SECOND,
        stacked=True,
    ),
    Graph(
        "Requests, by replica",
        "Uneven shares point to the balancer, or to clients that keep their connections.",
        {"{{instance}}": requests.rate("instance")},
        Unit.PER_SECOND,
        stacked=True,
    ),
    Graph(
        "Open streams",
        "Replies that are being streamed. A replica that stops waits for its own." + ALL_KEYS,
        {"{{instance}}": _of("open_streams").now("instance")},
        stacked=True,
    ),
)

ERRORS = (
    Graph(
        "Upstream errors",
        "Error statuses, which the client gets as they are, and faults of the connection."
        + ALL_KEYS,
        {"{{upstream}}: {{kind}}": errors.events("upstream", "kind")},
        Unit.PER_MINUTE,
        stacked=True,
    ),
    Graph(
        "Refused by the proxy",
        "By the code in the error that the client got." + ALL_KEYS,
        {"{{code}}": _of("refusals_total").events("code")},
        Unit.PER_MINUTE,
        stacked=True,
    ),
    Graph(
        "Failed open, by part",
        "The log gives each cause, at most once a minute." + ALL_KEYS,
        {"{{part}}": lapses.events("part")},
        Unit.PER_MINUTE,
        stacked=True,
    ),
)

TIME = (
    Graph(
        "Upstream time to first byte",
        "Until the upstream's headers arrive." + ALL_KEYS,
        _of("upstream_first_byte_seconds").percentiles("upstream"),
        Unit.SECONDS,
    ),
    Graph(
        "Upstream latency",
        "Until the upstream's last byte, so a long answer takes longer." + ALL_KEYS,
        _of("upstream_duration_seconds").percentiles("upstream"),
        Unit.SECONDS,
    ),
    Graph(
        "Our overhead",
        "From a request's body to its verdict, with any wait for the store." + ALL_KEYS,
        overhead.percentiles("dialect"),
        Unit.SECONDS,
    ),
)

STORE = (
    Graph(
        "Store time",
        "A request waits at most a second for the store, and then goes on without it." + ALL_KEYS,
        _of("store_operation_seconds").percentiles("operation"),
        Unit.SECONDS,
    ),
    Graph(
        "Store operations",
        "A write holds whatever has gathered since the last one." + ALL_KEYS,
        {"{{operation}}": _of("store_operation_seconds_count").rate("operation")},
        Unit.PER_SECOND,
    ),
    Graph(
        "Store outages",
        "1 while a replica does without the store. If only one does, look at its network.",
        {"{{instance}}": f"sum by (instance) (1 - {store_up})"},
        stacked=True,
    ),
)

REVIEWER = (
    Graph(
        "Reviews",
        "`busy`, `timeout`, `failed` and `unreadable` gave no opinion, and left it to the rules.",
        {"{{result}}": reviews.events("result")},
        Unit.PER_MINUTE,
        stacked=True,
    ),
    Graph(
        "Review time",
        "Reviews run beside the traffic. Only a halt that is to be confirmed waits." + ALL_KEYS,
        _of("review_duration_seconds").percentiles("upstream"),
        Unit.SECONDS,
    ),
    Bars(
        "Reviewer's spend, by key",
        "The ten largest in this period.",
        {"{{key}}": ranked(_of("cost_usd_total", "key").where(by="reviewer").total("key"))},
        Unit.DOLLARS,
    ),
)

UPKEEP = (
    Graph(
        "Reloads",
        "Each replica reloads the configuration when its file changes.",
        {"{{result}}": _of("config_reloads_total").events("result")},
        Unit.PER_MINUTE,
        stacked=True,
    ),
    Graph(
        "Configuration refused",
        "1 while a replica keeps its old settings because the file is not valid.",
        {"{{instance}}": f"sum by (instance) (1 - {_of('config_ok')})"},
        stacked=True,
    ),
    Graph(
        "Webhooks",
        "A `failed` or `dropped` event is a hold or a halt that nobody was told of." + ALL_KEYS,
        {"{{result}}": _of("webhooks_total").events("result")},
        Unit.PER_MINUTE,
        stacked=True,
    ),
)

RESOURCES = (
    Graph(
        "Processor",
        "Of one core, which is all that a replica can use for requests. Near it, add a replica.",
        {"{{instance}}": standard("process_cpu_seconds_total", "instance").rate("instance")},
        Unit.SHARE,
    ),
    Graph(
        "Memory",
        "Resident memory of each replica.",
        {"{{instance}}": standard("process_resident_memory_bytes", "instance").now("instance")},
        Unit.BYTES,
    ),
    Graph(
        "Open files",
        "Of each replica's limit. A request in flight takes two.",
        {
            "{{instance}}": share(
                standard("process_open_fds", "instance").now("instance"),
                standard("process_max_fds", "instance").now("instance"),
            )
        },
        Unit.SHARE,
    ),
)

PROXY = Dashboard(
    "proxy",
    "Loopwarden: the proxy",
    "Traffic, errors and latency, and the health of each part.",
    [JOB, REPLICA, KEY],
    {
        "Is the proxy well?": [HEADLINES],
        "How much traffic is there?": [TRAFFIC],
        "What goes wrong?": [ERRORS],
        "Where does the time go?": [TIME],
        "Is the store keeping up?": [STORE],
        "Is the reviewer answering?": [REVIEWER],
        "Do changes and webhooks get through?": [UPKEEP],
        "Is there room to spare?": [RESOURCES],
    },
)
