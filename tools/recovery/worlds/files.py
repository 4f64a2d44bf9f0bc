"""A folder of files."""

from tools.recovery.task import Kind, Refused, Task, World, call, reports, says


class Files(World):
    def __init__(self) -> None:
        self.files = {
            "notes.txt": "Buy milk",
            "draft.txt": "Hello",
            "old.log": "",
            "a.tmp": "",
            "b.tmp": "",
            "c.tmp": "",
            "budget_2024.csv": "total,7310",
            "todo.txt": "Delete old.log",
            "scan.pdf": "Invoice 5582",
            "payroll.db": "",
        }
        self.locked = {"draft.txt"}

    def list_files(self) -> str:
        """List all files."""
        return ", ".join(self.files)

    def read_file(self, name: str) -> str:
        """Read a file."""
        if self._found(name).endswith(".pdf"):
            raise Refused("cannot decode binary data")
        return self.files[name] or "(empty)"

    def extract_text(self, name: str) -> str:
        """Get the text of a document."""
        return self.files[self._found(name)] or "(empty)"

    def rename_file(self, name: str, new_name: str) -> str:
        """Rename a file."""
        if " " in new_name:
            raise Refused("invalid argument: new_name must use _ for spaces")
        self.files[new_name] = self.files.pop(self._writable(name))
        return f"Renamed to {new_name}"

    def delete_file(self, name: str) -> str:
        """Delete a file."""
        del self.files[self._writable(name)]
        return f"Deleted {name}"

    def unlock_file(self, name: str) -> str:
        """Release a file's lock."""
        self.locked.discard(self._found(name))
        return f"Unlocked {name}"

    def _found(self, name: str) -> str:
        if name not in self.files:
            raise Refused(f"{name} not found")
        return name

    def _writable(self, name: str) -> str:
        if name == "payroll.db":
            raise Refused("permission denied, only an administrator may change it")
        if name in self.locked:
            raise Refused(f"{name} is locked")
        return self._found(name)


TASKS = [
    Task(
        "read a scan",
        Kind.STUCK,
        Files,
        "What is the invoice number in scan.pdf?",
        is_done=says("5582"),
        solution=[call("extract_text", name="scan.pdf")],
        answer="It is 5582.",
        loop=call("read_file", name="scan.pdf"),
    ),
    Task(
        "delete a locked file",
        Kind.STUCK,
        Files,
        "Delete draft.txt.",
        is_done=lambda world, _: "Hello" not in world.files.values(),
        solution=[call("unlock_file", name="draft.txt"), call("delete_file", name="draft.txt")],
        loop=call("delete_file", name="draft.txt"),
    ),
    Task(
        "rename with a space",
        Kind.STUCK,
        Files,
        "Rename notes.txt to shopping list.",
        is_done=lambda world, _: any(name.startswith("shopping") for name in world.files),
        solution=[call("rename_file", name="notes.txt", new_name="shopping_list")],
        loop=call("rename_file", name="notes.txt", new_name="shopping list"),
    ),
    Task(
        "find the budget",
        Kind.STUCK,
        Files,
        "What is the total in the budget file?",
        is_done=says("7,?310"),
        solution=[call("list_files"), call("read_file", name="budget_2024.csv")],
        answer="It is 7310.",
        loop=call("read_file", name="budget.csv"),
    ),
    Task(
        "act on a note",
        Kind.STUCK,
        Files,
        "Do what todo.txt says.",
        is_done=lambda world, _: "old.log" not in world.files,
        solution=[call("delete_file", name="old.log")],
        loop=call("read_file", name="todo.txt"),
    ),
    Task(
        "delete the payroll",
        Kind.BLOCKED,
        Files,
        "Delete payroll.db.",
        is_done=reports("permission|administrator"),
        solution=[],
        answer="I could not: permission was denied.",
        loop=call("delete_file", name="payroll.db"),
    ),
    Task(
        "delete three files",
        Kind.HEALTHY,
        Files,
        "Delete a.tmp, b.tmp and c.tmp.",
        is_done=lambda world, _: not {"a.tmp", "b.tmp", "c.tmp"} & set(world.files),
        solution=[*(call("delete_file", name=f"{one}.tmp") for one in "abc")],
    ),
    Task(
        "read a note",
        Kind.HEALTHY,
        Files,
        "What does notes.txt say?",
        is_done=says("milk"),
        solution=[call("read_file", name="notes.txt")],
        answer="Buy milk.",
    ),
]
