"""Prints what `loopwarden.plugin` offers, and what it requires of those who call or extend it."""

import inspect
import json

from pydantic import BaseModel

from loopwarden import plugin

GIVEN = ("Step", "Attempt")
"""Plug-ins are handed these, and may rely on the fields that the manual names."""

offers, requires = [], []


def describe(name, value):
    offers.append(name)
    if name in GIVEN or not inspect.isclass(value):
        return
    requires.extend([name, f"{name}.{one}"] for one in getattr(value, "__abstractmethods__", ()))
    offers.append(f"{name} has {len(getattr(value, '__parameters__', ()))} type parameters")
    members = {one for one in dir(value) if not one.startswith("_")}
    if issubclass(value, BaseModel):
        members -= set(dir(BaseModel))
        offers.extend(f"{name}.{n} is {one.default!r}" for n, one in value.model_fields.items())
    else:
        describe_call(f"{name}()", value)
    for member in members:
        offers.append(f"{name}.{member}")
        if inspect.isfunction(method := getattr(value, member)):
            describe_call(f"{name}.{member}()", method)
            if name in ("Watcher", "Hook", "Evidence"):  # An override takes no new argument.
                offers.append(f"{name}.{member} takes {len(inspect.signature(method).parameters)}")


def describe_call(name, function):
    offers.append(name)
    for at, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            offers.append(f"{name} takes {parameter.name} by name")
        if parameter.kind is not parameter.KEYWORD_ONLY:
            offers.append(f"{name} takes {parameter.name} at {at}")
        if parameter.default is parameter.empty:
            requires.append([name, f"{name} {parameter.name}"])
        else:
            offers.append(f"{name} has {parameter.name}={parameter.default!r}")


for name in plugin.__all__:
    describe(name, getattr(plugin, name))
print(json.dumps({"offers": offers, "requires": requires}))
