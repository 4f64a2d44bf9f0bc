"""For those who own the agents."""

from grafana.layout import JOB, KEY, Dashboard
from grafana.panels import Bars, Graph, Link, Stat, Unit
from grafana.queries import ours, ranked, ratio, share

stuck = ours("stuck_runs", "key")
holds = ours("open_holds", "key")
decisions = ours("decisions_total", "key")
cost = ours("cost_usd_total", "key")
tokens = ours("tokens_total", "key")
billed = tokens.where('kind!="cached"')  # `input` includes them.
findings = ours("interventions_total", "key")
enforced, shadowed = findings.where(mode="enforce"), findings.where(mode="shadow")
halts = enforced.where(action="halt")
remedies = enforced.where('action=~"withhold|hand_off"')
recoveries = ours("recoveries_total", "key")
recovered = recoveries.where(mode="enforce")
# Recoveries are declared for the watchers that find stalls, so this leaves out other nudges.
nudges = enforced.where(action="nudge").having(recovered, "key", "watcher")
endings = ours("stall_endings_total", "key")
groups = ours("group_runs_total", "key")
stalled = groups.where(event="stalled")

WAITING = Link("Decide in the console", "")
BY_KEY = Link("This key's runs", "runs?key=${__field.labels.key}")
BY_WATCHER = Link("This watcher's runs", "runs?watcher=${__field.labels.watcher}")
BY_BOTH = Link("These runs", "runs?key=${__field.labels.key}&watcher=${__field.labels.watcher}")
NO_GROUP = "No stall under a control group"

HEADLINES = (
    Stat(
        "Stuck now",
        "Runs in a stall, or halted for one, that sent a request in the last five minutes. "
        "Runs in shadow mode count too.",
        {"runs": stuck.now()},
        empty="No data",
        link=Link("Runs", "runs"),
        colours=[(0, "green"), (1, "orange")],
    ),
    Stat(
        "Waiting for a person",
        "Requests that are held now, until someone decides or their time is up.",
        {"holds": holds.now()},
        empty="No data",
        link=WAITING,
        colours=[(0, "green"), (1, "orange")],
    ),
    Stat(
        "Nudges that worked",
        "Of the nudges about a stall in this period, the share that real progress followed.",
        {"share": share(recovered.count(), nudges.count())},
        Unit.SHARE,
        empty="No nudges",
        link=Link("Nudged runs", "runs?state=nudged"),
    ),
    Stat(
        "Halts",
        "Runs that were stopped in this period, by a watcher or by a person.",
        {"halts": halts.count()},
        empty="No data",
        link=Link("Halted runs", "runs?state=halted"),
        colours=[(0, "green"), (1, "red")],
    ),
    Stat(
        "Spend",
        "In this period, by agents and by the reviewer. A model with no known price adds nothing.",
        {"dollars": cost.total()},
        Unit.DOLLARS,
        empty="No data",
    ),
    Stat(
        "Tokens",
        "Input and output in this period, estimated where an upstream reports none.",
        {"tokens": billed.count()},
        empty="No data",
    ),
)

STUCK = (
    Bars(
        "Stuck now, by key and watcher",
        "The ten largest. A run in shadow mode is stuck and is being left to it.",
        {"{{key}}: {{watcher}} ({{mode}})": ranked(stuck.now("key", "watcher", "mode"))},
        empty="No run is stuck",
        link=BY_BOTH,
    ),
    Graph(
        "Stuck runs",
        "A rise under one key points to its agent or a tool; under all, to the model.",
        {"{{key}}": stuck.levels("key")},
        link=BY_KEY,
        stacked=True,
    ),
    Graph(
        "Interventions",
        "What was done about findings. A request that is sent again counts once.",
        {"{{action}}": enforced.events("action")},
        Unit.PER_MINUTE,
        stacked=True,
    ),
)

NUDGES = (
    Graph(
        "Nudges and recoveries",
        "Nudges about a stall, and stalls after which the run made real progress.",
        {"nudges": nudges.per_minute(), "recoveries": recovered.per_minute()},
        Unit.PER_MINUTE,
    ),
    Bars(
        "How stalls ended",
        "Only a run that made real progress has recovered. One that answered without any gave up.",
        {"{{ending}} ({{mode}})": ranked(endings.count("ending", "mode"))},
        link=Link("Runs that gave up", "runs?ending=gave_up"),
    ),
    Bars(
        "Nudges that worked, by watcher",
        "Where the share is low, reword the nudge or halt sooner.",
        {"{{watcher}}": share(recovered.count("watcher"), nudges.count("watcher"))},
        Unit.SHARE,
        link=BY_WATCHER,
    ),
)

LATER_RUNGS = (
    Bars(
        "Remedies, by key",
        "Steps at which a call was withheld or a stronger model was asked. The ten largest.",
        {"{{key}}: {{action}}": ranked(remedies.count("key", "action"))},
        link=BY_KEY,
    ),
    Bars(
        "Halts, by key and watcher",
        "The ten largest in this period.",
        {"{{key}}: {{watcher}}": ranked(halts.count("key", "watcher"))},
        link=BY_BOTH,
    ),
)

CONTROL = (
    Bars(
        "Stalls that ended, by group",
        "With `control_group` set, `control` runs are left alone and `treated` runs are not. "
        "The difference is what supervision adds.",
        {"{{group}}": share(groups.where(event="ended").count("group"), stalled.count("group"))},
        Unit.SHARE,
        empty=NO_GROUP,
    ),
    Bars(
        "Tokens after a stall, per run",
        "What a run went on to use once it had stalled, in each group.",
        {
            "{{group}}": ratio(
                ours("tokens_after_stall_total", "key").total("group"), stalled.total("group")
            )
        },
        empty=NO_GROUP,
    ),
    Bars(
        "Spend after a stall, per run",
        "What a run went on to cost once it had stalled, in each group.",
        {
            "{{group}}": ratio(
                ours("cost_after_stall_usd_total", "key").total("group"), stalled.total("group")
            )
        },
        Unit.DOLLARS,
        empty=NO_GROUP,
    ),
)

HOLDS = (
    Graph(
        "Holds that wait",
        "Requests that wait for a person. One whose client has hung up is not counted.",
        {"{{key}}": holds.levels("key")},
        link=WAITING,
        stacked=True,
    ),
    Bars(
        "How holds ended",
        "Many timeouts mean that nobody is looking: add a webhook, or ask less often.",
        {"{{outcome}}, by {{by}}": ranked(decisions.count("outcome", "by"))},
    ),
    Bars(
        "Repairs",
        "Histories and replies that were mended, or that a hook rewrote. The ten largest.",
        {
            "{{key}}: {{kind}} ({{mode}})": ranked(
                ours("repairs_total", "key").count("key", "kind", "mode")
            )
        },
        link=BY_KEY,
    ),
)

SPEND = (
    Graph(
        "Spend per hour",
        "The rate at which each key spends, reviews included.",
        {"{{key}}": cost.if_moved(f"3600 * {cost.rate('key')}", "key")},
        Unit.DOLLARS,
        link=BY_KEY,
        stacked=True,
    ),
    Bars(
        "Spend, by key",
        "The ten largest in this period.",
        {"{{key}}": ranked(cost.total("key"))},
        Unit.DOLLARS,
        link=BY_KEY,
    ),
    Graph(
        "Tokens, by kind",
        "`cached` is a part of `input`. `estimated` is for replies that report no usage.",
        {"{{kind}}": tokens.events("kind")},
        Unit.PER_MINUTE,
    ),
    Bars(
        "Requests with no price",
        "These are missing from spend, and from budgets in dollars. List the model under `prices`.",
        {"{{key}}": ranked(ours("unpriced_requests_total", "key").count("key"))},
        link=BY_KEY,
    ),
)

SHADOW = (
    Graph(
        "Would have done",
        "Findings under a policy in shadow mode, or in a control group. None was acted on.",
        {"{{action}}": shadowed.events("action")},
        Unit.PER_MINUTE,
        stacked=True,
    ),
    Bars(
        "Would have done, by key and watcher",
        "The ten largest in this period. Read the runs that would have halted before you enforce.",
        {"{{key}}: {{action}} for {{watcher}}": ranked(shadowed.count("key", "watcher", "action"))},
        link=BY_BOTH,
    ),
    Bars(
        "Recovered with no nudge",
        "Runs that made real progress by themselves. Where there are many, the watcher is early.",
        {"{{key}}: {{watcher}}": ranked(recoveries.where(mode="shadow").count("key", "watcher"))},
        link=BY_BOTH,
    ),
)

AGENTS = Dashboard(
    "agents",
    "Loopwarden: agents",
    "Which runs are stuck, what was done about them, and what they cost.",
    [JOB, KEY],
    {
        "Does anything need me?": [HEADLINES],
        "Who is stuck?": [STUCK],
        "Do nudges and remedies work?": [NUDGES, LATER_RUNGS],
        "Are holds answered, and what was repaired?": [HOLDS],
        "What does it cost?": [SPEND],
        "What would shadow mode have done?": [SHADOW],
        "What does the control group show?": [CONTROL],
    },
)
