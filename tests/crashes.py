"""Writers that say what they have stored, and a check of the memory after they are killed.

`benchmarks/kills.py` runs the same at length.
"""

import json
import logging
import multiprocessing
import random
import time
from collections import Counter
from contextlib import suppress
from importlib import import_module
from itertools import count
from pathlib import Path

from scripted import SMALL_LIMITS, Hashing

from armrag import ArmragError, Memory, Review, Solver, diagnose, import_entries

JOBS = ("add", "learn", "import", "feedback")
PARAGRAPHS, ROWS = 12, 5

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["crashes", "faiss", "filelock", "psycopg", "armrag.memory.structure.index"]
)


class Writer:
    """Does numbered steps of one job. After a death, it starts at the first unreported one."""

    def __init__(self, place, folder, job, name):
        self.place, self.job, self.name = place, job, name
        self.file = Path(folder, name + (".md" if job == "add" else ".jsonl")).resolve()
        self.done, self.errors = 0, []

    def start(self, most_bytes=None):
        self._pipe, theirs = _processes.Pipe(duplex=False)
        arguments = (self.place, self.job, self.name, self.file, self.done, theirs, most_bytes)
        self._process = _processes.Process(target=_write, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        assert self._pipe.recv() == "ready"

    def listen(self):
        with suppress(EOFError):
            while self._pipe.poll():
                if isinstance(said := self._pipe.recv(), str):
                    self.errors.append(said)
                else:
                    self.done = said + 1
        return self

    def kill(self):
        assert self._process.is_alive(), "it failed with something other than an ArmragError"
        self._process.kill()
        self._process.join()
        self.listen()._pipe.close()

    def check(self, memory):
        """Each reported step is there once. The one after it is there whole, or not at all."""
        own = [e for e in memory.entries() if e.searched.startswith(f"{self.name} ")]
        if self.job == "add":
            own = [e for e in memory.entries() if e.source == str(self.file)]
        steps = Counter(
            e.searched.split("step ")[1].split()[0] for e in own if e.status == "active"
        )
        if self.job == "add":
            whole = [{str(v): PARAGRAPHS, "any": 1} if v >= 0 else {} for v in self._either()]
            assert steps in whole, (self.done, steps)
            return
        if self.job == "import":
            answers = [e.answer for e in own if e.status == "active" and "step any" in e.question]
            assert answers in [[str(v)] if v >= 0 else [] for v in self._either()], answers
            assert bool(steps[str(self.done)]) == (answers == [str(self.done)])
            del steps["any"]
        size = 1 if self.job == "feedback" else ROWS
        latest = steps.pop(str(self.done), 0)
        assert latest in (range(size + 1) if self.job == "learn" else (0, size))
        assert steps == dict.fromkeys(map(str, range(self.done)), size), (self.done, steps)
        assert (
            max(Counter(e.question for e in own if e.status == "active").values(), default=1) == 1
        )

    def _either(self):
        return self.done - 1, self.done


def check(place, writers):
    """Every writer's work is there, and can be found by vector and by keyword."""
    with Memory(place, encoder=Unit()) as memory:
        for writer in writers:
            writer.check(memory)
        active = [entry for entry in memory.entries() if entry.status == "active"]
        for entry in active[-3:]:
            assert (best := memory.search(entry.searched, 1)[0]).entry == entry, (best, entry)
            assert entry in [h.entry for h in memory.search(entry.searched, 20, retriever="bm25")]
        assert [found for found in diagnose(memory) if found.level == "fault"] == []
        return len(active)


def kill_repeatedly(place, folder, kills, seed=0):
    """Returns the writers. Half the kills wait for a step, or on a slow machine none would."""
    draw, writers = random.Random(seed), [Writer(place, folder, job, job) for job in JOBS]
    for number in range(kills):
        (writer := writers[number % len(JOBS)]).start()
        before = writer.done if draw.random() < 0.5 else None
        while writer.listen().done == before and not writer.errors:
            time.sleep(0.01)
        time.sleep(draw.uniform(0, 0.25))
        writer.kill()
        assert writer.errors == []
        check(place, [writer])
    return writers


class Unit(Hashing):
    def encode(self, texts):
        return [row / (row @ row) ** 0.5 for row in super().encode(texts)]


def _write(place, job, name, file, first, pipe, most_bytes):
    logging.disable()
    for path, value in SMALL_LIMITS.items():
        module, _, constant = path.rpartition(".")
        setattr(import_module(module), constant, value)
    memory = Memory(place, encoder=Unit())
    if most_bytes:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    pipe.send("ready")
    for step in count(first):
        while True:
            try:
                _STEPS[job](memory, f"{name} step {step}", file)
                break
            except (ArmragError, OSError) as error:
                pipe.send(f"{type(error).__name__}: {error}")
                time.sleep(0.1)
        pipe.send(step)


def _add(memory, label, file):
    parts = [f"## Part {n}\n\n{label} part {n}" for n in range(PARAGRAPHS)]
    file.write_text("\n\n".join([*parts, "## End\n\nIn step any of them."]))
    memory.add(file)


def _learn(memory, label, _file):
    own = {"job": "learn"}  # a rationale that was shown a passage is retired when that changes
    problems = [{"question": f"{label} row {n}", "answer": "1", **own} for n in range(ROWS)]
    Solver(lambda _: f"Way {random.random()}. #### 1", memory, where=own).learn(problems, "numeric")


def _import(memory, label, file):
    name, _, step = label.split()
    rows = [{"question": f"{label} row {n}", "answer": "1"} for n in range(ROWS)]
    rows.append({"question": f"{name} step any", "answer": step})
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    import_entries(memory, file)


def _feedback(memory, label, _file):
    review = Review(memory)
    reply = review.submit(f"{label} row", "Wrong.")
    review.feedback(reply, correction=f"Right, take {random.random()}.")


_STEPS = {"add": _add, "learn": _learn, "import": _import, "feedback": _feedback}
