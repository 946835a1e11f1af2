"""Does it matter where hints go? A real model answers the last question of a conversation.

`front` puts that question's hints just after the system prompt, where they void a prompt cache.
`beside` is what the proxy sends: each question's hints just before it, and kept on later turns.
With no earlier turns the two are the same. Every reply is kept in --replies, so a rerun goes on.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from public_data import DATA, sql_verifier

from armrag import Entry, Memory, Problem, ProblemFile, Request, Solver, open_model
from armrag.core.query import Query
from armrag.core.records import Message, digest
from armrag.core.serving import Shown
from armrag.integrations.proxy.dialects import CHAT
from armrag.integrations.proxy.placing import placed
from armrag.pipeline.pipeline import Pipeline
from armrag.studies.evaluation.statistics import paired_gain
from armrag.tasks import Task, open_task

MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def problems(file: str, task: Task) -> list[Problem]:
    """Shuffled, since the files are sorted by kind."""
    read = ProblemFile(DATA / file).read(["question", "answer"], task.answer_fields)
    return random.Random(0).sample(read, len(read))


def layouts(pipeline: Pipeline, task: Task, asked: list[Problem]) -> dict[str, list[Message]]:
    """The earlier questions have their references as replies, which are the same in every arm."""
    turns: list[Message] = []
    added = {}
    for problem in asked:
        query = Query(Problem(problem.question))
        prompt = pipeline.prompt(query, pipeline.hints(query))
        added[len(turns)] = Shown(turns=tuple(prompt.examples), remarks=prompt.remarks)
        turns.append(Message(role="user", content=problem.question))
        turns.append(Message(role="assistant", content=task.bare_reply(problem)))
    body, system = {"messages": turns[:-1]}, Message(role="system", content=prompt.system)
    lasting = prompt.system.removesuffix(prompt.remarks).strip()
    return {
        "none": [system, *turns[:-1]],
        "front": [system, *prompt.examples, *turns[:-1]],
        "beside": placed(CHAT, CHAT.asked(body), body, lasting, added)["messages"],
    }


def main() -> None:
    """Print each arm's accuracy, and the paired difference between the two placements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--base-url")
    parser.add_argument("--data", choices=("snips", "geoquery"), default="snips")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--earlier", type=int, default=2, help="turns before the question")
    parser.add_argument("--entries", type=int, default=1000)
    parser.add_argument("--replies", type=Path, default=Path("build/placement.jsonl"))
    args = parser.parse_args()
    task = open_task("call" if args.data == "snips" else sql_verifier(args.data))
    learnt, tested = (problems(f"{args.data}/{part}.jsonl", task) for part in ("train", "test"))
    args.replies.parent.mkdir(parents=True, exist_ok=True)
    args.replies.touch()
    lines = args.replies.read_text().splitlines()
    saved = dict(json.loads(line) for line in lines if line.endswith('"]'))
    model = open_model(args.model, base_url=args.base_url, max_tokens=160)
    marks: dict[str, list[bool]] = {"none": [], "front": [], "beside": []}
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "memory.db")) as memory:
        memory.remember(
            Entry(question=each.question, rationale=task.bare_reply(each))
            for each in learnt[: args.entries]
        )
        pipeline = Solver(model, memory, verifier=task, retriever="dense").setup.pipeline()
        for at, problem in enumerate(tested[: args.questions]):
            earlier = random.Random(at).sample(tested[:at] + tested[at + 1 :], args.earlier)
            for arm, messages in layouts(pipeline, task, [*earlier, problem]).items():
                if (key := digest(args.model, messages)) not in saved:
                    saved[key] = model.generate(Request(messages)).text
                    with args.replies.open("a") as file:
                        print(f"\n{json.dumps([key, saved[key]])}", end="", file=file)
                marks[arm].append(bool(task.judge(saved[key], problem).correct))
            print(at + 1, {arm: sum(own) for arm, own in marks.items()}, flush=True)
    model.close()
    gain, *interval = paired_gain(marks["beside"], marks["front"])
    settings = {name: getattr(args, name) for name in ("model", "data", "earlier", "entries")}
    accuracy = {arm: sum(own) / len(own) for arm, own in marks.items()}
    found = {"n": len(marks["none"]), "accuracy": accuracy, "gain": gain, "interval": interval}
    print(json.dumps(settings | found))


if __name__ == "__main__":
    main()
