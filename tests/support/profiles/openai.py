"""OpenAI, as its SDK's types have it: plain calls, calls from a program, and computer use."""

from tests.support import speakers
from tests.support.profiles.base import Profile
from tests.support.rules import new_id, require

SCREEN = {"type": "computer_screenshot", "image_url": "data:image/png;base64,"}


class Client(speakers.Responses):
    def answer(self, results):
        calls = {item.get("call_id"): item for item in self.messages}
        super().answer(results)
        for item in self.messages[-len(results) :]:
            if caller := calls[item["call_id"]].get("caller"):
                item["caller"] = caller
            if item["type"] == "computer_call_output":
                item["output"] = SCREEN | {"image_url": SCREEN["image_url"] + item["call_id"]}


class OpenAI(Profile):
    dialects = ("chat", "responses")
    signs = True

    def speaker(self, dialect):
        return Client if dialect == "responses" else super().speaker(dialect)

    def check(self, dialect, body):
        super().check(dialect, body)
        callers = {}
        for item in body.get("input", ()):
            if item.get("type", "").endswith("_call"):
                callers[item["call_id"]] = item.get("caller")
            elif item.get("type", "").endswith("_call_output"):
                require(item.get("caller") == callers.get(item["call_id"]), "`caller` is missing")


class Program(OpenAI):
    dialects = ("responses",)

    def dress(self, body, reply):
        calls = [item for item in reply["output"] if item["type"] == "function_call"]
        program = {"id": new_id("prog"), "call_id": new_id("call"), "code": "go()"}
        for call in calls:
            call["caller"] = {"type": "program", "caller_id": program["call_id"]}
        if calls:
            reply["output"].insert(1, {"type": "program", "fingerprint": "sealed", **program})


class Computer(OpenAI):
    dialects = ("responses",)

    def dress(self, body, reply):
        for item in reply["output"]:
            if item["type"] == "function_call":
                del item["name"]
                action = {"type": "type", "text": item.pop("arguments")}
                item |= {"type": "computer_call", "action": action, "pending_safety_checks": []}
