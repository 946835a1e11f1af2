"""Tool calls on SNIPS: do hints help a small model, and does reuse keep to what it has seen?

`model` asks 200 test requests in four arms. `strangers` needs no model. It counts the calls that
are reused for requests that no stored tool serves: those of each tool in turn with that tool
hidden, those to TOPv2's other tools, and small talk. A rerun in the same folder goes on.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from public_data import read, shuffled, tools

from armrag import Entry, Memory, Problem, Solver, calibrate, evaluate, open_model

MODEL, ASKED, MAX_ERROR = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct", 200, 0.05
ELSEWHERE = ("alarm", "timer", "reminder", "message", "directions", "traffic", "distance")
SMALL_TALK = [
    "Hello!",
    "Good morning",
    "Thanks, that's all.",
    "How are you today?",
    "Who are you?",
    "Tell me a joke.",
    "Bye",
    "What can you do?",
    "I love this song",
    "That was a terrible movie.",
    "Never mind.",
    "Are you a robot?",
    "Nice weather we're having!",
    "I had dinner at a great restaurant last night.",
    "ok",
    "Yes please",
    "What's your favourite book?",
    "Do you like music?",
    "I'm bored.",
    "Sorry, wrong chat.",
    "lol",
    "Help",
    "My sister lives in Denver.",
    "Can you hear me?",
    "Good night, see you tomorrow.",
    "You are wrong.",
]


def tool_of(problem: Problem) -> str:
    """The name in its reference."""
    return json.loads(problem.answer)["name"]


def strangers(solver: Solver) -> dict:
    """For each kind of request, how many got a reused call, and how many were asked."""
    stored, asked = read("snips/train.jsonl"), shuffled("snips/test.jsonl")

    def reused(own: Solver, questions: list[str]) -> list[str]:
        return [question for question in questions if own.ask(question).stage == "reuse"]

    others = [p for p in shuffled("topv2/test.jsonl") if any(e in tool_of(p) for e in ELSEWHERE)]
    found = {"small talk": (reused(solver, SMALL_TALK), len(SMALL_TALK))}
    found["TOPv2's other tools"] = reused(solver, [p.question for p in others[:300]]), 300
    for tool in Counter(map(tool_of, stored)):
        memory = solver.memory.without(
            Entry(question=p.question, rationale="-").problem for p in stored if tool_of(p) == tool
        )
        questions = [p.question for p in asked if tool_of(p) == tool]
        own = Solver("none", memory, verifier="call", tools=tools("snips"))
        found[f"{tool}, hidden"] = reused(own, questions), len(questions)
    return {name: {"reused": own, "n": count} for name, (own, count) in found.items()}


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("model", "strangers"))
    parser.add_argument("--folder", type=Path, default=Path("build/calls"))
    parser.add_argument("--compare", default="none,random,dense,cascade")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    arms, model = args.compare.split(","), MODEL if args.part == "model" else "none"
    with Memory(args.folder / "snips.db") as memory:
        memory.remember(
            Entry(question=p.question, rationale=p.answer, answer=p.answer)
            for p in read("snips/train.jsonl")
        )
        model = open_model(model, max_tokens=160)
        solver = Solver(model, memory, verifier="call", tools=tools("snips"))
        if "cascade" in arms and not memory.settings().get("reuse"):
            calibrate(solver, max_error=MAX_ERROR)
        if args.part == "strangers":
            print(json.dumps(strangers(solver)))
            return
        report = evaluate(solver, shuffled("snips/test.jsonl")[:ASKED], arms)
    records = "".join(json.dumps(row) + "\n" for row in report.records())
    (args.folder / "records.jsonl").write_text(records)
    print(json.dumps(report.to_json()))


if __name__ == "__main__":
    main()
