"""An ordinary tool loop on the real `openai` and `anthropic` SDKs."""

import anthropic
import openai

from tests.support.proxy import KEY
from tests.support.scripts import run_tool
from tests.support.speakers import SPEAKERS

FORBIDDEN = (openai.PermissionDeniedError, anthropic.PermissionDeniedError)
API_ERRORS = (openai.APIError, anthropic.APIError)


def tools_for(dialect, **schemas):
    """A request's `tools`, from each one's name and the properties that it requires."""
    tools = []
    for name, properties in schemas.items():
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        function = {"name": name, "parameters": schema, "strict": True}
        spellings = {
            "chat": {"type": "function", "function": function},
            "responses": {"type": "function", **function},
            "messages": {"name": name, "input_schema": schema},
        }
        tools.append(spellings[dialect])
    return tools


class Agent:
    """`sent`, `actions` and `runs` have an item for each request: item n is for step n.

    `style` is a speaker or names one of `SPEAKERS`, and `fields` go in every request.
    """

    def __init__(
        self, url, *, task="Ship it.", style="chat", stream=False, key=KEY, tools=run_tool, **fields
    ):
        self.sent, self.actions, self.runs, self.heard = [], [], [], []
        self._tools = tools
        hooks = {"request": [self._note_request], "response": [self._note_response]}
        self.speaker = SPEAKERS.get(style, style)(url, key, hooks, stream, fields)
        self.client, self.dialect, self.stream = self.speaker.client, self.speaker.dialect, stream
        self.say(task)

    @property
    def messages(self):
        return self.speaker.messages

    @messages.setter
    def messages(self, messages):
        self.speaker.messages = messages

    @property
    def calls(self):
        """Every call that has reached the agent."""
        return [call for heard in self.heard for call in heard.calls.values()]

    async def run(self, requests=100):
        """The final answer, or None if the loop is still going after this many requests."""
        for _ in range(requests):
            heard = await self.speaker.ask()
            self.heard.append(heard)
            if not heard.calls:
                return heard.text
            self.speaker.answer({name: self._tools(call) for name, call in heard.calls.items()})
        return None

    def offer(self, *, required=False, **schemas):
        self.speaker.fields["tools"] = tools_for(self.dialect, **schemas)
        if required:
            is_messages = self.dialect == "messages"
            self.speaker.fields["tool_choice"] = {"type": "any"} if is_messages else "required"

    def say(self, text):
        self.speaker.say(text)

    async def _note_request(self, request):
        if not request.url.path.endswith("/conversations"):
            self.sent.append(request.content)

    async def _note_response(self, response):
        if not response.url.path.endswith("/conversations"):
            self.actions.append(response.headers.get("x-loopwarden-action"))
            self.runs.append(response.headers.get("x-loopwarden-run"))
