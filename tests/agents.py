"""A scripted server's side of each API, and an application that uses the official clients."""

import json
from itertools import count

import anthropic
from scripted import Raw

SCHEMAS = {
    "find_order": {"properties": {"customer": {"type": "string"}}, "required": ["customer"]},
    "track_parcel": {"properties": {"order": {"type": "string"}}, "required": ["order"]},
}
THOUGHT = {"type": "thinking", "thinking": "Let me see.", "signature": "c2lnbmVk"}
_numbers = count()


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def _events(*values):
    texts = (
        f"data: {v}\n\n"
        if v == "[DONE]"
        else f"event: {v.get('type', '')}\ndata: {json.dumps(v)}\n\n"
        for v in values
    )
    return Raw(
        "".join(texts).replace("event: \n", ""), headers={"Content-Type": "text/event-stream"}
    )


def _halves(value):
    text = json.dumps(value)
    return text[:5], text[5:]


class Api:
    """`reply` is the server's. The rest is an application's, whose history is `items`."""

    field = "messages"

    def __init__(self, proxy, schemas=SCHEMAS, stream=True, **options):
        self.proxy, self.items, self.stream = proxy, [], stream
        tools = [self.tool(name, {"type": "object", **own}) for name, own in schemas.items()]
        self.options = {"model": "m", **({"tools": tools} if tools else {}), **options}

    def ask(self, question, result="The secret depot."):
        """Runs the loop, and gives the last reply."""
        self.items.append({"role": "user", "content": question})
        while True:
            reply, self.calls = self.step(result)
            if not self.calls:
                return reply

    def begin(self, question):
        """Only the first step."""
        self.items.append({"role": "user", "content": question})
        reply, self.calls = self.step("The secret depot.")
        return reply


class Chat(Api):
    @staticmethod
    def tool(name, schema):
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    @staticmethod
    def reply(said, stream):
        def chunk(delta, finish=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return {"object": "chat.completion.chunk", "choices": [choice]}

        message, finish = {"role": "assistant", "content": said}, "stop"
        pieces = [message]
        if isinstance(said, dict):
            first, rest = _halves(said["arguments"])
            head = {"index": 0, "id": f"call_{next(_numbers)}", "type": "function"}
            made = [
                head | {"function": said | {"arguments": text}} for text in (first, first + rest)
            ]
            message, finish = {"role": "assistant", "tool_calls": made[1:]}, "tool_calls"
            more = {"index": 0, "function": {"arguments": rest}}
            pieces = [message | {"tool_calls": made[:1]}, {"tool_calls": [more]}]
        whole = Raw({"choices": [{"message": message, "finish_reason": finish}]})
        return _events(*map(chunk, pieces), chunk({}, finish), "[DONE]") if stream else whole

    def step(self, result):
        route, sent = self.proxy.client.chat.completions, {"messages": self.items, **self.options}
        if self.stream:
            with route.stream(**sent) as events:
                reply = events.get_final_completion()
        else:
            reply = route.create(**sent)
        calls = (said := reply.choices[0].message).tool_calls or []
        self.items += [
            said,
            *({"role": "tool", "tool_call_id": c.id, "content": result} for c in calls),
        ]
        return reply, [call(c.function.name, **json.loads(c.function.arguments)) for c in calls]


class Responses(Api):
    field = "input"

    @staticmethod
    def tool(name, schema):
        return {"type": "function", "name": name, "parameters": schema}

    @staticmethod
    def reply(said, stream):
        item = {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": said}]
        if isinstance(said, dict):
            item = {"type": "function_call", "call_id": f"call_{next(_numbers)}", **said}
            item["arguments"] = json.dumps(said["arguments"])
        whole = {"id": f"resp_{next(_numbers)}", "status": "completed", "output": [item]}
        begun = {
            "type": "response.created",
            "response": whole | {"status": "in_progress", "output": []},
        }
        return (
            _events(begun, {"type": "response.completed", "response": whole})
            if stream
            else Raw(whole)
        )

    def step(self, result):
        route, sent = self.proxy.client.responses, {"input": self.items, **self.options}
        if self.stream:
            with route.stream(**sent) as events:
                reply = events.get_final_response()
        else:
            reply = route.create(**sent)
        calls = [item for item in reply.output if item.type == "function_call"]
        self.go_on(reply)
        self.items += [
            {"type": "function_call_output", "call_id": c.call_id, "output": result} for c in calls
        ]
        return reply, [call(c.name, **json.loads(c.arguments)) for c in calls]

    def go_on(self, reply):
        self.items += reply.output


class Chained(Responses):
    def go_on(self, reply):
        self.items, self.options["previous_response_id"] = [], reply.id


class Messages(Api):
    @staticmethod
    def tool(name, schema):
        return {"name": name, "input_schema": schema}

    @staticmethod
    def reply(said, stream, reason="end_turn"):
        block = {"type": "text", "text": said}
        empty, deltas = block | {"text": ""}, [{"type": "text_delta", "text": said}]
        if isinstance(said, dict):
            block = {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": said["name"]}
            empty, block = block | {"input": {}}, block | {"input": said["arguments"]}
            deltas = [
                {"type": "input_json_delta", "partial_json": h} for h in _halves(block["input"])
            ]
            reason = "tool_use"
        usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "output_tokens": 1}
        head = {"id": "msg_up", "type": "message", "role": "assistant", "usage": usage}
        if not stream:
            return Raw(head | {"content": [THOUGHT, block], "stop_reason": reason})
        thought = [
            {"type": f"{name}_delta", name: THOUGHT[name]} for name in ("thinking", "signature")
        ]
        events = [{"type": "message_start", "message": head | {"content": []}}, {"type": "ping"}]
        for at, (begun, own) in enumerate(
            [(THOUGHT | {"thinking": "", "signature": ""}, thought), (empty, deltas)]
        ):
            events += [{"type": "content_block_start", "index": at, "content_block": begun}]
            events += [{"type": "content_block_delta", "index": at, "delta": d} for d in own]
            events += [{"type": "content_block_stop", "index": at}]
        ending = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 9}}
        return _events(*events, {"type": "message_delta", **ending}, {"type": "message_stop"})

    def step(self, result):
        route = anthropic_client(self.proxy).messages
        sent = {"max_tokens": 200, "messages": self.items, **self.options}
        if self.stream:
            with route.stream(**sent) as events:
                reply = events.get_final_message()
        else:
            reply = route.create(**sent)
        calls = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": result} for c in calls]
        self.items += [{"role": "assistant", "content": reply.content}]
        self.items += [{"role": "user", "content": results}] * bool(calls)
        return reply, [call(block.name, **block.input) for block in calls]


def anthropic_client(proxy):
    if not hasattr(proxy, "anthropic"):
        proxy.anthropic = anthropic.Anthropic(
            base_url=proxy.url, api_key="clients-key", max_retries=0
        )
    return proxy.anthropic


def answer(server, api, *replies):
    """The server gives these replies in turn, and then starts again."""
    numbers = count()
    server.script = lambda body: api.reply(
        replies[next(numbers) % len(replies)], body.get("stream")
    )
