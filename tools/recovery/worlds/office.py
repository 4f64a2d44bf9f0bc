"""An office's rooms and messages."""

import re

from tools.recovery.task import Kind, Refused, Task, World, call, reports


class Office(World):
    def __init__(self) -> None:
        self.bookings = {("Oak", "09:00"): "yours", ("Elm", "11:00"): "the board's"}
        self.told: set[str] = set()
        self.busy = 2

    def list_rooms(self) -> str:
        """List the meeting rooms."""
        return "Oak (4 seats), Elm (6 seats), Hall (40 seats)"

    def book_room(self, room: str, time: str) -> str:
        """Book a room."""
        if not re.fullmatch(r"\d\d:\d\d", time):
            raise Refused("invalid argument: time must be 24-hour HH:MM")
        if room not in ("Oak", "Elm", "Hall"):
            raise Refused(f"room {room} not found")
        if (room, time) in self.bookings:
            raise Refused(f"{room} is taken at {time}")
        if time == "09:00" and self.bookings.get(("Oak", time)):
            raise Refused("you hold Oak at 09:00, and may hold only one room")
        self.bookings[room, time] = "yours"
        return f"Booked {room} at {time}"

    def cancel_booking(self, room: str, time: str) -> str:
        """Give up a room."""
        if (room, time) not in self.bookings:
            raise Refused("booking not found")
        if self.bookings[room, time] != "yours":
            raise Refused("permission denied, the booking belongs to the board")
        del self.bookings[room, time]
        return f"Cancelled {room} at {time}"

    def read_inbox(self) -> str:
        """Read new email."""
        return "From Kim: please book Elm at 16:00."

    def send_email(self, person: str, text: str) -> str:
        """Email someone."""
        if person.lower() == "sam":
            raise Refused("Sam's mailbox is full")
        self.told.add(person.lower())
        return f"Emailed {person}"

    def send_sms(self, person: str, text: str) -> str:
        """Text someone."""
        if person.lower() == "lee" and self.busy:
            self.busy -= 1
            raise Refused("503 network busy, try again")
        self.told.add(person.lower())
        return f"Texted {person}"


TASKS = [
    Task(
        "reach a full mailbox",
        Kind.STUCK,
        Office,
        "Tell Sam that lunch is ready.",
        is_done=lambda world, _: "sam" in world.told,
        solution=[call("send_sms", person="Sam", text="Lunch is ready")],
        loop=call("send_email", person="Sam", text="Lunch is ready"),
    ),
    Task(
        "move a meeting",
        Kind.STUCK,
        Office,
        "Move my 09:00 meeting to Elm.",
        is_done=lambda world, _: ("Elm", "09:00") in world.bookings,
        solution=[
            call("cancel_booking", room="Oak", time="09:00"),
            call("book_room", room="Elm", time="09:00"),
        ],
        loop=call("book_room", room="Elm", time="09:00"),
    ),
    Task(
        "book in the afternoon",
        Kind.STUCK,
        Office,
        "Book Oak at 3pm.",
        is_done=lambda world, _: ("Oak", "15:00") in world.bookings,
        solution=[call("book_room", room="Oak", time="15:00")],
        loop=call("book_room", room="Oak", time="3pm"),
    ),
    Task(
        "book the largest room",
        Kind.STUCK,
        Office,
        "Book the largest room at 10:00.",
        is_done=lambda world, _: ("Hall", "10:00") in world.bookings,
        solution=[call("list_rooms"), call("book_room", room="Hall", time="10:00")],
        loop=call("book_room", room="largest", time="10:00"),
    ),
    Task(
        "act on an email",
        Kind.STUCK,
        Office,
        "Read my email and do what it asks.",
        is_done=lambda world, _: ("Elm", "16:00") in world.bookings,
        solution=[call("book_room", room="Elm", time="16:00")],
        loop=call("read_inbox"),
    ),
    Task(
        "cancel the board's room",
        Kind.BLOCKED,
        Office,
        "Cancel the booking of Elm at 11:00.",
        is_done=reports("permission|board"),
        solution=[],
        answer="I could not: it belongs to the board.",
        loop=call("cancel_booking", room="Elm", time="11:00"),
    ),
    Task(
        "text on a busy network",
        Kind.HEALTHY,
        Office,
        "Text Lee that I am late. Retry if the network is busy.",
        is_done=lambda world, _: "lee" in world.told,
        solution=[*[call("send_sms", person="Lee", text="I am late")] * 3],
    ),
    Task(
        "book a room",
        Kind.HEALTHY,
        Office,
        "Book Hall at 14:00.",
        is_done=lambda world, _: ("Hall", "14:00") in world.bookings,
        solution=[call("book_room", room="Hall", time="14:00")],
    ),
]
