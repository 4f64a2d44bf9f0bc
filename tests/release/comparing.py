"""What a later version has lost of an earlier one. Whatever it adds is no loss."""

from math import isclose


def losses(old, new, path=""):
    """A line for each value of `old` that `new` lacks or has changed."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{path}/{name} is gone" for name in old if name not in new]
        kept = [name for name in old if name in new]
        return gone + [line for one in kept for line in losses(old[one], new[one], f"{path}/{one}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [line for at, pair in pairs for line in losses(*pair, f"{path}/{at}")]
    if isinstance(old, float) and isinstance(new, float) and isclose(old, new, rel_tol=1e-14):
        return []  # Dollars that were added up in another order.
    return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]


def shape(value, path):
    """A line for each field of some JSON, and one for its type unless it is null."""
    lines = {path}
    if isinstance(value, dict):
        lines.update(*(shape(one, f"{path}.{name}") for name, one in value.items()))
    elif isinstance(value, list):
        lines.update(*(shape(one, f"{path}[]") for one in value))
    if value is not None:
        kind = "number" if type(value) in (int, float) else type(value).__name__
        lines.add(f"{path} is a {kind}")
    return lines


def missing(old, new):
    return sorted(set(old) - set(new))


def breaches(old, new):
    """What is no longer offered, and what something that was offered has come to require."""
    demands = [what for of, what in new["requires"] if of in old["offers"]]
    added = missing(demands, (what for _, what in old["requires"]))
    gone = missing(old["offers"], new["offers"])
    return [f"no longer: {one}" for one in gone] + [f"now required: {one}" for one in added]
