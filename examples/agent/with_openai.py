"""A streamed tool loop with OpenAI's client. Usage: with_openai.py PROXY_URL MODEL"""

import json
import sys

import httpx
import openai
import shop

url, model = sys.argv[1:]
client = openai.OpenAI(base_url=f"{url}/v1")
tools = [
    {
        "type": "function",
        "function": {"name": name, "description": own["description"], "parameters": own["schema"]},
    }
    for name, own in shop.TOOLS.items()
]

for question in shop.QUESTIONS:
    messages = [{"role": "user", "content": question}]
    for _ in range(shop.MOST_STEPS):
        with client.chat.completions.stream(model=model, messages=messages, tools=tools) as stream:
            reply = stream.get_final_completion()
        if not (said := reply.choices[0].message).tool_calls:
            break
        messages.append({"role": "assistant", "tool_calls": said.tool_calls})
        for call in said.tool_calls:
            result = shop.run(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    print(f"{question} {said.content} (hints: {len(reply.armrag['entries'])})")
    # One verdict, on the last reply, covers the whole run. Here a check stands in for a person.
    verdict = {"id": reply.id, "correct": "Leeds" in (said.content or "")}
    httpx.post(f"{url}/v1/feedback", json=verdict).raise_for_status()
