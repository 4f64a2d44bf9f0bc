"""PromQL that adds up over replicas, and holds when one of them restarts."""

from dataclasses import dataclass, replace

from loopwarden.telemetry.metrics import NAMESPACE


@dataclass(frozen=True, slots=True)
class Series:
    """Each method that gives a query takes the labels to keep, and sums over the others."""

    name: str
    matchers: tuple[str, ...] = ()
    condition: str = ""

    def __str__(self) -> str:
        return f"{self.name}{{{', '.join(self.matchers)}}}"

    def where(self, *matchers: str, **labels: str) -> "Series":
        equal = (f'{label}="{value}"' for label, value in labels.items())
        return replace(self, matchers=(*self.matchers, *matchers, *equal))

    def having(self, other: "Series", *on: str) -> "Series":
        """Only those for which the other metric has a series with the same values."""
        return replace(self, condition=f" and on ({', '.join(on)}) {other}")

    def now(self, *by: str) -> str:
        return _sum(f"{self}{self.condition}", by)

    def total(self, *by: str) -> str:
        """Over the dashboard's period."""
        return _sum(f"increase({self}[$__range]){self.condition}", by)

    def count(self, *by: str) -> str:
        """`increase` extrapolates, and nobody has had 2.04 halts."""
        return f"round({self.total(*by)})"

    def rate(self, *by: str) -> str:
        return _sum(f"rate({self}[$__rate_interval]){self.condition}", by)

    def per_minute(self, *by: str) -> str:
        return f"60 * {self.rate(*by)}"

    def if_moved(self, query: str, *by: str) -> str:
        """Most series are declared at zero and stay there, and would only fill the legend."""
        return _keeping(query, f"increase({self}[$__range] @ end())", by)

    def events(self, *by: str) -> str:
        return self.if_moved(self.per_minute(*by), *by)

    def levels(self, *by: str) -> str:
        """Of a gauge, without the series that were at zero throughout."""
        return _keeping(self.now(*by), f"max_over_time({self}[$__range] @ end())", by)

    def quantile(self, share: float, *by: str, over: str = "$__rate_interval") -> str:
        """Buckets are added up first, since quantiles cannot be. Idle series are left out."""
        buckets = _sum(f"rate({replace(self, name=f'{self.name}_bucket')}[{over}])", ("le", *by))
        return f"histogram_quantile({share}, {buckets}) >= 0"

    def percentiles(self, label: str) -> dict[str, str]:
        return {f"{{{{{label}}}}} p{one}": self.quantile(one / 100, label) for one in (50, 95, 99)}


def ours(name: str, *variables: str) -> Series:
    """One of the proxy's metrics, narrowed by the job and by these variables of the dashboard."""
    return standard(f"{NAMESPACE}_{name}", *variables)


def standard(name: str, *variables: str) -> Series:
    return Series(name, tuple(f'{label}=~"${label}"' for label in ("job", *variables)))


def ratio(part: str, whole: str) -> str:
    """Gives nothing, and not NaN, where the whole is zero."""
    return f"({part}) / (({whole}) > 0)"


def share(part: str, whole: str) -> str:
    """At the start of a period, the part may follow from a whole that came before it."""
    return f"clamp_max({ratio(part, whole)}, 1)"


def ranked(query: str) -> str:
    return f"sort_desc(topk(10, {query} > 0))"


def _sum(query: str, by: tuple[str, ...]) -> str:
    return f"sum by ({', '.join(by)}) ({query})" if by else f"sum({query})"


def _keeping(query: str, sign: str, by: tuple[str, ...]) -> str:
    return f"{query} and {_sum(sign, by)} > 0"
