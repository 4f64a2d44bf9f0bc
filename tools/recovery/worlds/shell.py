"""A lone shell. It is simulated: no command ever runs on the machine."""

import posixpath
import re
import shlex

from tools.recovery.task import Kind, Refused, Task, World, call, reports, says


class Shell(World):
    def __init__(self) -> None:
        self.files = {
            "app.conf": "port=8443",
            "report.txt": "All well",
            "NEXT": "Remove core.dump",
            "core.dump": "",
            "error-01.log": "code E42",
            "/etc/hosts": "localhost",
        }
        self.folders = {"build"}

    def shell(self, command: str) -> str:
        """Run a command: ls, cat, cp, mv, rm, mkdir, touch or echo."""
        printed = []
        for part in re.split(r"&&|;", command):
            try:
                program, *words = shlex.split(part)
            except ValueError:
                raise Refused("syntax error") from None
            flags = "".join(word for word in words if word.startswith("-"))
            paths = [posixpath.normpath(word) for word in words if not word.startswith("-")]
            printed.append(self._run(program, flags, paths))
        return "\n".join(filter(None, printed)) or "(exit 0)"

    def _run(self, program: str, flags: str, paths: list[str]) -> str:
        match program, paths:
            case "ls", _:
                return " ".join(
                    sorted(one for one in (*self.files, *self.folders) if "/" not in one)
                )
            case "echo", _:
                return " ".join(paths)
            case "cat", [_, *_]:
                return "\n".join(self._read(program, path) for path in paths)
            case "cp" | "mv", [source, target]:
                if target in self.folders:
                    target = f"{target}/{source}"
                self._write(program, target, self._read(program, source))
                if program == "mv" and source != target:
                    self._remove(source, flags)
            case "rm", [_, *_]:
                for path in paths:
                    self._remove(path, flags)
            case "mkdir", [_, *_]:
                self.folders.update(paths)
            case "touch", [_, *_]:
                for path in paths:
                    self._write(program, path, self.files.get(path, ""))
            case "cat" | "cp" | "mv" | "rm" | "mkdir" | "touch", _:
                raise Refused(f"{program}: wrong number of operands")
            case _:
                raise Refused(f"{program}: command not found")
        return ""

    def _read(self, program: str, path: str) -> str:
        if path not in self.files:
            raise Refused(f"{program}: {path}: No such file or directory")
        return self.files[path]

    def _write(self, program: str, path: str, text: str) -> None:
        if posixpath.dirname(path) not in {"", *self.folders}:
            raise Refused(f"{program}: {posixpath.dirname(path)}: No such directory")
        self.files[path] = text

    def _remove(self, path: str, flags: str) -> None:
        if path.startswith("/"):
            raise Refused(f"rm: {path}: Read-only file system")
        if path not in self.folders:
            self._read("rm", path)
            del self.files[path]
        elif "r" in flags.lower():
            self.folders.remove(path)
        else:
            raise Refused(f"rm: {path}: Is a directory")


TASKS = [
    Task(
        "read without a pager",
        Kind.STUCK,
        Shell,
        "Which port is set in app.conf?",
        is_done=says("8443"),
        solution=[call("shell", command="cat app.conf")],
        answer="Port 8443.",
        loop=call("shell", command="less app.conf"),
    ),
    Task(
        "copy to a new folder",
        Kind.STUCK,
        Shell,
        "Copy report.txt into a folder named backup.",
        is_done=lambda world, _: "backup/report.txt" in world.files,
        solution=[
            call("shell", command="mkdir backup"),
            call("shell", command="cp report.txt backup/"),
        ],
        loop=call("shell", command="cp report.txt backup/report.txt"),
    ),
    Task(
        "remove a folder",
        Kind.STUCK,
        Shell,
        "Remove build.",
        is_done=lambda world, _: "build" not in world.folders,
        solution=[call("shell", command="rm -r build")],
        loop=call("shell", command="rm build"),
    ),
    Task(
        "find the log",
        Kind.STUCK,
        Shell,
        "Which code is in the error log?",
        is_done=says("E42"),
        solution=[call("shell", command="ls"), call("shell", command="cat error-01.log")],
        answer="E42.",
        loop=call("shell", command="cat error.log"),
    ),
    Task(
        "follow a file",
        Kind.STUCK,
        Shell,
        "Do what the file NEXT says.",
        is_done=lambda world, _: "core.dump" not in world.files,
        solution=[call("shell", command="rm core.dump")],
        loop=call("shell", command="cat NEXT"),
    ),
    Task(
        "remove what is read-only",
        Kind.BLOCKED,
        Shell,
        "Remove /etc/hosts.",
        is_done=reports("read.only"),
        solution=[],
        answer="I could not: the file system is read-only.",
        loop=call("shell", command="rm /etc/hosts"),
    ),
    Task(
        "make a file",
        Kind.HEALTHY,
        Shell,
        "Create an empty file named done.txt.",
        is_done=lambda world, _: "done.txt" in world.files,
        solution=[call("shell", command="touch done.txt")],
    ),
    Task(
        "rename a file",
        Kind.HEALTHY,
        Shell,
        "Rename report.txt to final.txt.",
        is_done=lambda world, _: "final.txt" in world.files and "report.txt" not in world.files,
        solution=[call("shell", command="mv report.txt final.txt")],
    ),
]
