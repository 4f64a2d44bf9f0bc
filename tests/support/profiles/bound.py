"""One model of a provider, which takes no reasoning that another model has signed."""

import json
import re

from tests.support.chat import NO_SIGNATURE
from tests.support.rules import require

_SIGNATURE = re.compile(r'"(?:signature|thought_signature)": "([^"]+)"')


def signatures_in(value):
    """Those of reasoning, in a request or a reply of any dialect."""
    items = value.get("input") or value.get("output") or ()
    encrypted = {item["encrypted_content"] for item in items if "encrypted_content" in item}
    return encrypted | set(_SIGNATURE.findall(json.dumps(value))) - {NO_SIGNATURE}


class Bound:
    """What the provider itself keeps, in a chain or behind a reference, may be another model's."""

    def __init__(self, profile):
        self.profile, self.stream = profile, profile.stream
        self.signed = set()
        self.was_given = set()
        """The signatures in its latest request."""

    def answer(self, wire, body, script, stored):
        self.was_given = signatures_in(body)
        require(self.was_given <= self.signed, "Invalid signature: another model has made it")
        _check_ids(body, stored)
        _check_budget(body)
        reply = self.profile.answer(wire, body, script, stored)
        self.signed |= signatures_in(reply)
        output = reply.get("output", ())
        if output and output[0]["type"] == "reasoning":
            stored.update({("reasoning of", item["id"]): output[0]["id"] for item in output})
        return reply


def _check_ids(body, stored):
    """https://github.com/vercel/ai/pull/10829"""
    ids = {item.get("id") for item in body.get("input", ())}
    for item in body.get("input", ()):
        if item.get("type") in ("message", "function_call"):
            needed = stored.get(("reasoning of", item.get("id")))
            require(not needed or needed in ids, "an item lacks its required 'reasoning' item")


def _check_budget(body):
    """Older Claude models, in a history of one turn."""
    if body.get("thinking", {}).get("type") == "enabled":
        for reply in [one for one in body["messages"] if one["role"] == "assistant"][:1]:
            require(reply["content"][0]["type"] == "thinking", "Expected `thinking`")
