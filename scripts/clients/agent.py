"""A streamed tool loop on Anthropic's or OpenAI's own SDK. It prints what it saw as JSON.

For each line of stdin, which has a gateway's URL, a token and a protocol, it prints one line.
"""

import json
import sys
from dataclasses import asdict, dataclass, field

import anthropic
import openai

TASK = "What does it do?"
SYSTEM = "Be brief."
MODEL = "whatever-it-likes"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
MAX_STEPS = 8

# The SDKs then check each answer and each event against their own types.
STRICT = {"max_retries": 0, "_strict_response_validation": True}


@dataclass
class Seen:
    models: list[str]
    paths: list[str] = field(default_factory=list)
    streamed: str = ""  # the last reply, as its pieces came
    answer: str = ""
    unstreamed: str = ""  # the last reply, asked for again without a stream
    tokens: int = 0

    def read(self, arguments: dict[str, str]) -> str:
        self.paths.append(arguments["path"])
        return "the text of " + arguments["path"]


def chat(url: str, token: str) -> Seen:
    client = openai.OpenAI(base_url=url + "/v1", api_key=token, **STRICT)
    seen = Seen([model.id for model in client.models.list()])
    talk = [{"role": "developer", "content": SYSTEM}, {"role": "user", "content": TASK}]
    tools = [{"type": "function", "function": {"name": "file_read", "parameters": SCHEMA}}]
    request = {"model": MODEL, "messages": talk, "tools": tools}
    for _ in range(MAX_STEPS):
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
            seen.streamed = "".join(event.delta for event in stream if event.type == "content.delta")
            reply = stream.get_final_completion()
        seen.tokens += reply.usage.total_tokens
        message = reply.choices[0].message
        if reply.choices[0].finish_reason != "tool_calls":
            break
        talk.append(message)
        for call in message.tool_calls:
            result = seen.read(json.loads(call.function.arguments))
            talk.append({"role": "tool", "tool_call_id": call.id, "content": result})
    seen.answer = message.content
    seen.unstreamed = client.chat.completions.create(**request).choices[0].message.content
    return seen


def messages(url: str, token: str) -> Seen:
    client = anthropic.Anthropic(base_url=url, api_key=token, timeout=60, **STRICT)
    seen = Seen([model.id for model in client.models.list()])
    talk = [{"role": "user", "content": TASK}]
    tools = [{"name": "file_read", "input_schema": SCHEMA}]
    request = {"model": MODEL, "system": SYSTEM, "messages": talk, "tools": tools, "thinking": {"type": "adaptive"}}
    if client.messages.count_tokens(**request).input_tokens <= 0:
        raise RuntimeError("no tokens were counted")
    for _ in range(MAX_STEPS):
        with client.messages.stream(**request, max_tokens=1000) as stream:
            seen.streamed = "".join(stream.text_stream)
            reply = stream.get_final_message()
        seen.tokens += reply.usage.input_tokens + reply.usage.output_tokens
        if reply.stop_reason != "tool_use":
            break
        calls = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": seen.read(call.input)} for call in calls]
        talk += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    seen.answer = reply.content[-1].text
    seen.unstreamed = client.messages.create(**request, max_tokens=1000).content[-1].text
    return seen


def responses(url: str, token: str) -> Seen:
    client = openai.OpenAI(base_url=url + "/v1", api_key=token, **STRICT)
    seen = Seen([model.id for model in client.models.list()])
    talk = [{"role": "user", "content": TASK}]
    tools = [{"type": "function", "name": "file_read", "parameters": SCHEMA}]
    request = {"model": MODEL, "instructions": SYSTEM, "input": talk, "tools": tools, "store": False}
    for _ in range(MAX_STEPS):
        with client.responses.stream(**request) as stream:
            seen.streamed = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
            reply = stream.get_final_response()
        seen.tokens += reply.usage.total_tokens
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            break
        talk += reply.output
        for call in calls:
            result = seen.read(json.loads(call.arguments))
            talk.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    seen.answer = reply.output_text
    seen.unstreamed = client.responses.create(**request).output_text
    return seen


for line in sys.stdin:
    gateway, key, protocol = line.split()
    loop = {"chat": chat, "messages": messages, "responses": responses}[protocol]
    print(json.dumps(asdict(loop(gateway, key))))
