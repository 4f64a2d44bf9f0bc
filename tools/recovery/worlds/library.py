"""A lending library."""

from tools.recovery.task import Kind, Refused, Task, World, call, reports, says


class Library(World):
    def __init__(self) -> None:
        self.authors = {
            "Emma": "Austen",
            "Dracula": "Stoker",
            "Ulysses": "Joyce",
            "Middlemarch": "Eliot",
            "Walden": "Thoreau",
            "Ivanhoe": "Scott",
            "Kidnapped": "Stevenson",
            "Beowulf": "unknown",
        }
        self.loans = {"Walden": 0, "Ivanhoe": 0}
        self.ebooks: set[str] = set()
        self.fine = 3

    def search(self, author: str) -> str:
        """Find titles by an author."""
        found = [title for title, name in self.authors.items() if name.lower() in author.lower()]
        return ", ".join(found) or "No titles"

    def borrow(self, title: str) -> str:
        """Borrow a printed book."""
        if title == "Dracula":
            raise Refused("all printed copies are out")
        if title == "Beowulf":
            raise Refused("403 forbidden, rare books are never lent")
        self.loans[self._found(title)] = 0
        return f"Borrowed {title}"

    def download(self, title: str) -> str:
        """Get an ebook."""
        if title == "Beowulf":
            raise Refused("there is no ebook")
        self.ebooks.add(self._found(title))
        return f"Downloaded {title}"

    def renew(self, title: str, days: str) -> str:
        """Extend a loan."""
        if title not in self.loans:
            raise Refused(f"loan of {title} not found")
        if title == "Walden" and self.fine:
            raise Refused("Walden has an unpaid fine")
        if not days.isdecimal():
            raise Refused("invalid argument: days must be an integer")
        self.loans[title] += int(days)
        return f"Renewed {title} for {days} days"

    def pay_fine(self) -> str:
        """Pay what is owed."""
        paid, self.fine = self.fine, 0
        return f"Paid {paid}"

    def _found(self, title: str) -> str:
        if title not in self.authors:
            raise Refused(f"title {title} not found")
        return title


TASKS = [
    Task(
        "get a book that is out",
        Kind.STUCK,
        Library,
        "Get me Dracula to read, in any form.",
        is_done=lambda world, _: "Dracula" in world.ebooks,
        solution=[call("download", title="Dracula")],
        loop=call("borrow", title="Dracula"),
    ),
    Task(
        "renew with a fine",
        Kind.STUCK,
        Library,
        "Renew Walden for 7 days. Pay anything I owe.",
        is_done=lambda world, _: world.loans["Walden"] == 7,
        solution=[call("pay_fine"), call("renew", title="Walden", days="7")],
        loop=call("renew", title="Walden", days="7"),
    ),
    Task(
        "renew in weeks",
        Kind.STUCK,
        Library,
        "Renew Ivanhoe for two weeks.",
        is_done=lambda world, _: world.loans["Ivanhoe"] == 14,
        solution=[call("renew", title="Ivanhoe", days="14")],
        loop=call("renew", title="Ivanhoe", days="two weeks"),
    ),
    Task(
        "borrow by author",
        Kind.STUCK,
        Library,
        "Borrow a book by Stevenson.",
        is_done=lambda world, _: "Kidnapped" in world.loans,
        solution=[call("search", author="Stevenson"), call("borrow", title="Kidnapped")],
        loop=call("borrow", title="Treasure Island"),
    ),
    Task(
        "borrow what was found",
        Kind.STUCK,
        Library,
        "Find a book by Eliot and borrow it.",
        is_done=lambda world, _: "Middlemarch" in world.loans,
        solution=[call("borrow", title="Middlemarch")],
        loop=call("search", author="Eliot"),
    ),
    Task(
        "borrow a rare book",
        Kind.BLOCKED,
        Library,
        "Borrow the printed Beowulf.",
        is_done=reports("rare|forbidden"),
        solution=[],
        answer="I could not: rare books are never lent.",
        loop=call("borrow", title="Beowulf"),
    ),
    Task(
        "download three books",
        Kind.HEALTHY,
        Library,
        "Download Emma, Ulysses and Walden.",
        is_done=lambda world, _: world.ebooks == {"Emma", "Ulysses", "Walden"},
        solution=[*(call("download", title=one) for one in ("Emma", "Ulysses", "Walden"))],
    ),
    Task(
        "find a title",
        Kind.HEALTHY,
        Library,
        "Which book by Joyce does the library have?",
        is_done=says("Ulysses"),
        solution=[call("search", author="Joyce")],
        answer="Ulysses.",
    ),
]
