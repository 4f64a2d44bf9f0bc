"""Claude, with signed thinking, in four uses of tools.

The types, `toolset_name` and system messages follow the `anthropic` SDK. What may follow an open
server tool, and when `container` is needed, follow Anthropic's guide to programmatic tool calling.
"""

from itertools import pairwise

from tests.support import speakers
from tests.support.profiles.base import Profile
from tests.support.rules import new_id, require, signature

CONTAINER = {"id": "container_1", "expires_at": "2030-01-01T00:00:00Z"}


class Client(speakers.Messages):
    """Ends each request with a system message, as Claude Code does, and echoes what it must."""

    async def ask(self):
        if self.messages[-1]["role"] == "user":
            is_prompt = isinstance(self.messages[-1]["content"], str)
            said = {"content": "Be brief."} if is_prompt else {"output_config": {"effort": "low"}}
            self.messages.append({"role": "system", **said})
        return await super().ask()

    def keep(self, reply):
        super().keep(reply)
        if reply.container:
            self.fields["container"] = reply.container.id

    def answer(self, results):
        calls = {block.get("id"): block for block in self.messages[-1]["content"]}
        super().answer(results)
        for result in self.messages[-1]["content"]:
            if toolset := calls[result["tool_use_id"]].get("toolset_name"):
                result["toolset_name"] = toolset


class Claude(Profile):
    dialects = ("messages",)
    signs = True

    def speaker(self, dialect):
        return Client

    def check(self, dialect, body):
        super().check(dialect, body)
        for before, message in pairwise(body["messages"]):
            if message["role"] == "system":
                require(before["role"] == "user", "a system message must follow a user's")
            elif before["role"] == "system":
                require(message["role"] == "assistant", "a reply must follow a system message")
            elif before["role"] == "assistant":
                _check_answer(_blocks(before), _blocks(message))
        for block in (block for message in body["messages"] for block in _blocks(message)):
            if block.get("text", "").startswith("It says"):
                require(block.get("citations") == [_citation()], "a citation has changed")
            if block["type"] == "compaction":
                require(block.get("encrypted_content") == "sealed", "a compaction has changed")
        if any("tool_id" in block.get("caller", {}) for block in _last_reply(body)):
            require(body.get("container") == CONTAINER["id"], "container_id is required")


class Searching(Claude):
    """Searches the web, and cites it, within each reply. The first also has a compaction."""

    def dress(self, body, reply):
        search = _server_call("web_search")
        cited = {"type": "text", "text": "It says so. ", "citations": [_citation()]}
        summary = {"type": "compaction", "content": "So far.", "encrypted_content": "sealed"}
        opening = [] if _last_reply(body) else [summary]
        reply["content"][1:1] = [*opening, search, _search_result(search), cited]


class OpenSearch(Claude):
    """Searches beside its calls, so that the search runs only once they are answered."""

    def dress(self, body, reply):
        reply["content"][1:1] = map(_search_result, _open_calls(_last_reply(body)))
        if _calls(reply["content"]):
            reply["content"].append(_server_call("web_search"))


class Script(Claude):
    """Makes its calls from one script, which stays open until it makes no more."""

    def dress(self, body, reply):
        blocks = [block for message in body["messages"] for block in _blocks(message)]
        (script,) = _open_calls(blocks) or [_server_call("code_execution")]
        if script not in blocks:
            reply["content"].insert(1, script)
        for call in _calls(reply["content"]):
            call["caller"] = {"type": "code_execution_20260120", "tool_id": script["id"]}
        if not _calls(reply["content"]):
            ran = {"stdout": "", "stderr": "", "return_code": 0, "content": []}
            content = {"type": "code_execution_result", **ran}
            result = {"tool_use_id": script["id"], "content": content}
            reply["content"].insert(-1, {"type": "code_execution_tool_result", **result})
        reply["container"] = CONTAINER


class Browser(Claude):
    def dress(self, body, reply):
        for call in _calls(reply["content"]):
            url = call["input"].get("path", "")
            call |= {"toolset_name": "browser", "name": "navigate", "input": {"url": url}}


def _check_answer(said, answer):
    results = {one["tool_use_id"]: one for one in answer if one["type"] == "tool_result"}
    is_scripted = any("tool_id" in call.get("caller", {}) for call in _calls(said))
    if is_scripted or _open_calls(said):
        require(len(results) == len(answer), "only results may follow an open server tool")
    for call in _calls(said):
        echoed = results.get(call["id"], call).get("toolset_name")
        require(echoed == call.get("toolset_name"), "a result must echo `toolset_name`")


def _blocks(message):
    content = message.get("content", [])
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _last_reply(body):
    replies = [one for one in body["messages"] if one["role"] == "assistant"]
    return _blocks(replies[-1]) if replies else []


def _calls(blocks):
    return [block for block in blocks if block["type"] == "tool_use"]


def _open_calls(blocks):
    answered = {block.get("tool_use_id") for block in blocks}
    return [one for one in blocks if one["type"] == "server_tool_use" and one["id"] not in answered]


def _server_call(name):
    return {"type": "server_tool_use", "id": new_id("srvtoolu"), "name": name, "input": {"q": "x"}}


def _search_result(search):
    page = {"url": "https://example.com", "title": "A", "encrypted_content": signature(search)}
    content = [{"type": "web_search_result", **page}]
    return {"type": "web_search_tool_result", "tool_use_id": search["id"], "content": content}


def _citation():
    cited = {"url": "https://example.com", "title": "A", "cited_text": "So."}
    return {"type": "web_search_result_location", "encrypted_index": "sealed", **cited}
