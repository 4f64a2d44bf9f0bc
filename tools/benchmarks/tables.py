"""Prints Markdown tables, a row as soon as it is known."""

from statistics import median


def table(caption, *headings):
    print(f"\n{caption}\n")
    row(*headings)
    row(*["--:"] * len(headings))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def figure(values):
    """Their median, to three digits."""
    middle = median(values)
    return f"{middle:,.{max(0, 3 - len(str(int(middle))))}f}"


def ratio(samples, yardstick):
    """Taken within each round, with its range."""
    ratios = [one.cpu_ms / bare.cpu_ms for one, bare in zip(samples, yardstick, strict=True)]
    return f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"


def size(count):
    return f"{count / 1e6:.1f} MB" if count >= 950_000 else f"{count / 1000:.0f} KB"
