"""Open models. Their servers turn every dialect into Chat's messages, and check those."""

import json
from itertools import pairwise

from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode, get_validator
from mistral_common.tokens.tokenizers.base import TokenizerVersion

from tests.support import chat
from tests.support.profiles.base import Profile
from tests.support.profiles.reasoners import Assembling, replies_in
from tests.support.rules import Refused, halves, require, text_of
from tests.support.speakers import DIALECTS

THOUGHT = "Let me see."


class Qwen(Profile):
    """https://github.com/BerriAI/litellm/pull/39282"""

    dialects = DIALECTS

    def check(self, dialect, body):
        super().check(dialect, body)
        _check_choice(body)
        roles = [one["role"] for one in as_chat(dialect, body)]
        require("system" not in roles[1:], "System message must be at the beginning.")


class Mistral(Profile):
    """mistral-common's validator, and a rule that it has lifted but deployments still hold."""

    dialects = DIALECTS

    def speaker(self, dialect):
        return Assembling if dialect == "chat" else super().speaker(dialect)

    def check(self, dialect, body):
        if "max_completion_tokens" in body:
            raise Refused("max_completion_tokens: Extra inputs are not permitted", 422)
        _check_choice(body)
        messages = [_with_plain_thinking(one) for one in as_chat(dialect, body)]
        try:
            request = ChatCompletionRequest.from_openai(messages, model=body["model"])
            get_validator(TokenizerVersion.v13, ValidationMode.serving).validate_request(request)
        except (MistralCommonException, ValueError) as error:
            raise Refused(str(error)) from None
        roles = pairwise(one["role"] for one in messages)
        require(("tool", "user") not in roles, "Unexpected role 'user' after role 'tool'")
        # No rule of Mistral's: it holds us to giving the model back its thinking as it was.
        for _, reply in replies_in(body) if dialect == "chat" else ():
            is_intact = not self.has_called(reply) or reply["content"][0] == _thinking(THOUGHT)
            require(is_intact, "the thinking has changed")

    def dress(self, body, reply):
        for message in (choice["message"] for choice in reply.get("choices", ())):
            said = [{"type": "text", "text": message["content"]}] if message["content"] else []
            message["content"] = [_thinking(THOUGHT), *said]

    def stream(self, wire, body, reply):
        if wire is not chat:
            return super().stream(wire, body, reply)
        message = reply["choices"][0]["message"]
        message["content"] = text_of(message["content"][1:])
        return chat.stream(body, reply, [{"content": [_thinking(one)]} for one in halves(THOUGHT)])


def _check_choice(body):
    require("allowed_tools" not in json.dumps(body.get("tool_choice")), "Invalid tool_choice")


def _thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def _with_plain_thinking(message):
    """Mistral's API spells thinking as a list of parts, and mistral-common as a string."""
    if not isinstance(message.get("content"), list):
        return message
    parts = [
        one | {"thinking": text_of(one["thinking"])} if "thinking" in one else one
        for one in message["content"]
    ]
    return message | {"content": parts}


def as_chat(dialect, body):
    if dialect == "chat":
        given = body["messages"]
    elif dialect == "responses":
        given = map(_of_item, body["input"])
    else:
        given = (_of_block(one["role"], b) for one in body["messages"] for b in _blocks(one))
    joined = []
    for one in given:
        if joined and "tool_calls" in one and joined[-1]["role"] == "assistant":
            joined[-1]["tool_calls"] = joined[-1].get("tool_calls", []) + one["tool_calls"]
        else:
            joined.append(one | ({"role": "system"} if one["role"] == "developer" else {}))
    return joined


def _of_item(item):
    if item.get("type") == "function_call":
        return _calling(item["call_id"], item["name"], item["arguments"])
    if item.get("type") == "function_call_output":
        return {"role": "tool", "tool_call_id": item["call_id"], "content": text_of(item["output"])}
    return {"role": item["role"], "content": text_of(item["content"])}


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _of_block(role, block):
    if block["type"] == "tool_use":
        return _calling(block["id"], block["name"], json.dumps(block["input"]))
    if block["type"] == "tool_result":
        content = text_of(block["content"])
        return {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
    return {"role": role, "content": block["text"]}


def _calling(call_id, name, arguments):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}
