"""An ordinary tool loop on the real `openai` SDK."""

import json

import openai

from tests.support.chat import user
from tests.support.proxy import KEY
from tests.support.scripts import Call, run_tool


class Agent:
    """`sent`, `actions` and `runs` have an item for each request: item n is for step n."""

    def __init__(self, url, *, task="Ship it.", stream=False, key=KEY, tools=run_tool):
        self.messages = [user(task)]
        self.sent, self.actions, self.runs = [], [], []
        self._stream = stream
        self._tools = tools
        hooks = {"request": [self._note_request], "response": [self._note_response]}
        self.client = openai.AsyncOpenAI(
            base_url=f"{url}/v1",
            api_key=key,
            http_client=openai.DefaultAsyncHttpxClient(event_hooks=hooks, trust_env=False),
            _strict_response_validation=True,
        )

    async def run(self, requests=100):
        """The final answer, or None if the loop is still going after this many requests."""
        for _ in range(requests):
            message = await self._ask()
            if not message.tool_calls:
                self.messages.append({"role": "assistant", "content": message.content})
                return message.content
            self._act(message)
        return None

    def say(self, text):
        self.messages.append(user(text))

    async def _ask(self):
        completions = self.client.chat.completions
        request = {"model": "scripted", "messages": self.messages}
        if not self._stream:
            return (await completions.create(**request)).choices[0].message
        async with completions.stream(**request, stream_options={"include_usage": True}) as stream:
            return (await stream.get_final_completion()).choices[0].message

    def _act(self, message):
        fields = {"id": True, "type": True, "function": {"name", "arguments"}}
        calls = [call.model_dump(include=fields) for call in message.tool_calls]
        self.messages.append({"role": "assistant", "content": message.content, "tool_calls": calls})
        for call in message.tool_calls:
            result = self._tools(Call(call.function.name, json.loads(call.function.arguments)))
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    async def _note_request(self, request):
        self.sent.append(request.content)

    async def _note_response(self, response):
        self.actions.append(response.headers.get("x-loopwarden-action"))
        self.runs.append(response.headers.get("x-loopwarden-run"))
