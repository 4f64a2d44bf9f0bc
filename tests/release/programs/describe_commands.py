"""Prints what the command line offers, what it requires, and the range of each number."""

import json
from enum import EnumType
from typing import Literal, get_args, get_origin

from command import COMMAND

offers, requires, ranges = [], [], {}


def describe(path, command):
    offers.append(path)
    if getattr(command, "invoke_without_command", False):
        offers.append(f"{path} needs no subcommand")
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            describe_parameter(path, f"argument {arguments.index(parameter) + 1}", parameter)
        else:
            for spelling in (*parameter.opts, *parameter.secondary_opts):
                describe_parameter(path, spelling, parameter)
    for name, child in getattr(command, "commands", {}).items():
        describe(f"{path} {name}", child)


def describe_parameter(path, spelling, parameter):
    name = f"{path} {spelling}"
    variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar
    offers.append(f"{name} {'is a switch' if getattr(parameter, 'is_flag', 0) else 'has a value'}")
    offers.extend(f"{name} reads {variable}" for variable in variables or ())
    offers.extend(f"{name} takes {choice}" for choice in choices(parameter))
    if parameter.multiple or parameter.nargs == -1:
        offers.append(f"{name} repeats")
    if parameter.default is not None:
        offers.append(f"{name} is {parameter.default} by default")
    if parameter.required:
        requires.append([path, name])
    low, high = parameter.min, parameter.max
    ranges[name] = [float("-inf") if low is None else low, float("inf") if high is None else high]


def choices(parameter):
    kind = parameter.type_descriptor.annotation
    if isinstance(kind, EnumType):
        return [one.value for one in kind]
    return get_args(kind) if get_origin(kind) is Literal else ()


describe("loopwarden", COMMAND)
print(json.dumps({"offers": offers, "requires": requires, "ranges": ranges}))
