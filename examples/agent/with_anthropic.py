"""A streamed tool loop with Anthropic's client. Usage: with_anthropic.py PROXY_URL MODEL"""

import sys

import anthropic
import httpx
import shop

url, model = sys.argv[1:]
client = anthropic.Anthropic(base_url=url)
tools = [
    {"name": name, "description": own["description"], "input_schema": own["schema"]}
    for name, own in shop.TOOLS.items()
]

for question in shop.QUESTIONS:
    messages = [{"role": "user", "content": question}]
    for _ in range(shop.MOST_STEPS):
        with client.messages.stream(
            model=model, max_tokens=1024, messages=messages, tools=tools
        ) as stream:
            reply = stream.get_final_message()
        if reply.stop_reason != "tool_use":
            break
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": shop.run(b.name, b.input)}
            for b in reply.content
            if b.type == "tool_use"
        ]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
    said = "".join(block.text for block in reply.content if block.type == "text")
    print(f"{question} {said} (hints: {len(reply.armrag['entries'])})")
    # One verdict, on the last reply, covers the whole run. Here a check stands in for a person.
    verdict = {"id": reply.id, "correct": "Leeds" in said}
    httpx.post(f"{url}/v1/feedback", json=verdict).raise_for_status()
