"""What a later version has lost of an earlier one's JSON. It may add fields anywhere."""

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
