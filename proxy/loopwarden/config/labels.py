"""What the operator lets a client's labels do, beyond being shown."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from loopwarden.supervision.facts import LONGEST_NAME, LONGEST_VALUE
from loopwarden.watchers.base import Section

MOST_LABELS = 8
MOST_VALUES = 100
UNLISTED = "other"
"""Stands for every value that is not listed."""


def _without_spaces(label: str) -> str:
    return re.sub(r"\s*=\s*", "=", label.strip(), count=1)


Label = Annotated[str, Field(min_length=1), AfterValidator(_without_spaces)]
"""`name=value`, or a name alone for any value."""

_Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
_Value = Annotated[str, Field(min_length=1, max_length=LONGEST_VALUE, coerce_numbers_to_str=True)]
_Values = Annotated[tuple[_Value, ...], Field(min_length=1, max_length=MOST_VALUES)]


class MetricsSettings(Section, frozen=True):
    labels: dict[_Name, _Values] = Field(
        default_factory=dict,
        max_length=MOST_LABELS,
        description="The [labels](teams.md#labels-in-metrics) to count by, each with its values, "
        "as in `{team: [search, billing]}`. Any other value counts as `other`.",
    )

    def counted(self, claimed: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Each listed label, with what a run counts under. That is empty if it lacks the label."""
        for name, values in self.labels.items():
            value = claimed.get(name, "")
            yield name, value if value in values or name not in claimed else UNLISTED
