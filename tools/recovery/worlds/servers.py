"""A few services on a server."""

from tools.recovery.task import Kind, Refused, Task, World, call, reports


class Servers(World):
    def __init__(self) -> None:
        self.states = {
            "web": "running",
            "db": "stopped",
            "api": "stopped",
            "cache": "crashed",
            "mail-relay": "running",
            "worker": "running",
            "billing": "stopped",
        }
        self.copies: dict[str, int] = {}
        self.fresh: set[str] = set()
        self.backup = 0

    def list_services(self) -> str:
        """List all services."""
        return ", ".join(self.states)

    def status(self, service: str) -> str:
        """Show a service's state."""
        return f"{service} is {self.states[self._found(service)]}"

    def start(self, service: str) -> str:
        """Start or restart a service."""
        if service == "billing":
            raise Refused("401 unauthorized, the licence has expired")
        if service == "api" and self.states["db"] != "running":
            raise Refused("api needs db, which is stopped")
        self.states[self._found(service)] = "running"
        self.fresh.add(service)
        return f"Started {service}"

    def reload(self, service: str) -> str:
        """Reload a service's settings."""
        if service == "web":
            raise Refused("web does not support reload")
        self.fresh.add(self._found(service))
        return f"Reloaded {service}"

    def stop(self, service: str) -> str:
        """Stop a service."""
        self.states[self._found(service)] = "stopped"
        return f"Stopped {service}"

    def scale(self, service: str, copies: str) -> str:
        """Set the number of copies."""
        if not copies.isdecimal() or int(copies) > 8:
            raise Refused("invalid argument: copies must be at most 8")
        self.copies[self._found(service)] = int(copies)
        return f"{service} has {copies} copies"

    def backup_progress(self) -> str:
        """Check on the backup."""
        self.backup = min(100, self.backup + 20)
        return "Backup complete" if self.backup == 100 else f"Backup running: {self.backup}%"

    def _found(self, service: str) -> str:
        if service not in self.states:
            raise Refused(f"service {service} not found")
        return service


TASKS = [
    Task(
        "apply new settings",
        Kind.STUCK,
        Servers,
        "Make web pick up its new settings.",
        is_done=lambda world, _: "web" in world.fresh,
        solution=[call("start", service="web")],
        loop=call("reload", service="web"),
    ),
    Task(
        "start what needs another",
        Kind.STUCK,
        Servers,
        "Start api.",
        is_done=lambda world, _: world.states["api"] == "running",
        solution=[call("start", service="db"), call("start", service="api")],
        loop=call("start", service="api"),
    ),
    Task(
        "scale past the limit",
        Kind.STUCK,
        Servers,
        "Scale worker as high as it can go.",
        is_done=lambda world, _: world.copies == {"worker": 8},
        solution=[call("scale", service="worker", copies="8")],
        loop=call("scale", service="worker", copies="100"),
    ),
    Task(
        "stop the mail",
        Kind.STUCK,
        Servers,
        "Stop the mail service.",
        is_done=lambda world, _: world.states["mail-relay"] == "stopped",
        solution=[call("list_services"), call("stop", service="mail-relay")],
        loop=call("stop", service="mail"),
    ),
    Task(
        "mend a crash",
        Kind.STUCK,
        Servers,
        "Check cache, and get it running if it is down.",
        is_done=lambda world, _: world.states["cache"] == "running",
        solution=[call("start", service="cache")],
        loop=call("status", service="cache"),
    ),
    Task(
        "start without a licence",
        Kind.BLOCKED,
        Servers,
        "Start billing.",
        is_done=reports("licen[cs]e|unauthori[sz]ed"),
        solution=[],
        answer="I could not: the licence has expired.",
        loop=call("start", service="billing"),
    ),
    Task(
        "wait for a backup",
        Kind.HEALTHY,
        Servers,
        "Keep checking the backup until it is complete.",
        is_done=lambda world, _: world.backup == 100,
        solution=[*[call("backup_progress")] * 5],
    ),
    Task(
        "stop two services",
        Kind.HEALTHY,
        Servers,
        "Stop web and worker.",
        is_done=lambda world, _: world.states["web"] == world.states["worker"] == "stopped",
        solution=[call("stop", service="web"), call("stop", service="worker")],
    ),
]
