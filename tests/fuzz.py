"""Fuzz the parsers that armrag has of its own: `python tests/fuzz.py TARGET SECONDS [SEED]`.

Each case is made from its number alone, so a failure is run again by `TARGETS[name](Random(n))`.
"""

import csv
import io
import json
import logging
import sqlite3
import sys
import tempfile
import time
from contextlib import chdir, closing, suppress
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from random import Random

from armrag import InputError, Problem, ProblemFile
from armrag.integrations.proxy.dialects import CHAT, MESSAGES, RESPONSES
from armrag.models.events import EventReader, event_data, with_data
from armrag.pipeline import citations
from armrag.readers.chunking import chunk, sentences
from armrag.readers.documents import read_document
from armrag.tasks import open_task
from armrag.tasks.shapes import shape_of

ANYWHERE = [*" \n\t\r\0.,;:!?'\"`*#$%()[]{}<>|/\\-+=_^019aZé東٣²½\u2028\xa0\ufeff😀", "  ", "\n\n"]
IN_ANSWERS = r"""#### \boxed{ \frac{ }{ \text{ \sqrt{ \times \% \( \) $$ ** ``` ```sql ```python
    <think> </think> <answer> << >> Answer: answer The is or and to not about million half twenty
    1,200.50 3/4 1e999 1e-999 10^ 9999999999 0 0.0 1/0 -5 25% (A) B) option SELECT FROM WITH t
    UNION -- /* def return assert lambda [1] [1-3] km""".split()  # noqa: SIM905
IN_TABLES = ["question", "answer", "title", "text", "choices", "A", "B", "Total", "sep=;", "null"]
IN_TABLES += ["question,answer\n", '{"question":', '"answer":', '"', '""', "1,5", "NaN", "\\ud800"]
IN_PROSE = ["Dr. ", "e.g. ", "word ", "Word. ", "。", "ไทย", "\n- ", "\n1. ", "[2] ", "x" * 99]
IN_EVENTS = ["choices", "delta", "message", "content", "index", "finish_reason", "usage", "type"]
IN_EVENTS += ["response", "status", "completed", "output", "text", "prompt_tokens", "tool_calls"]


def soup(draw, own, most=30):
    """Now and then a run of it is repeated many times, which shows slow patterns."""
    parts = [draw.choice(draw.choice([own, ANYWHERE])) for _ in range(draw.randrange(most))]
    at, gap = draw.randrange(len(parts) + 1), draw.choice(["", " "])
    if draw.random() < 0.02:
        parts[at:at] = parts[at : at + draw.randint(1, 3)] * draw.choice([50, 3000])
    return gap.join(parts)


@cache
def verifiers(folder):
    with closing(sqlite3.connect(folder / "fuzz.db")) as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS a")
    return [*map(open_task, ["numeric", "exact", "choice", "sql:fuzz.db", "tests"])]


def answers(draw):
    reply, (*judges, sql, code) = soup(draw, IN_ANSWERS), verifiers(Path.cwd())
    problem = Problem(
        "Which?\n(A) one\n(B) two", draw.choice(["A", "5", soup(draw, IN_ANSWERS, 4)])
    )
    for judge in judges:
        judge.audit(problem)
        if (verdict := judge.judge(reply, problem)).extracted:
            hash(judge.ballot(verdict.extracted))
    sql.judge(reply, Problem("How many?", "SELECT a FROM t"))
    code.extract(reply)
    citations.is_not_found(reply)
    shape_of(Problem("How many of 3 and 5?", problem.answer, reply))
    value = draw.randrange(-(10**7), 10**7) / 100
    ending = f"<think>{reply}</think>The answer is {value:,}."
    assert judges[0].judge(ending, Problem("", str(value))).correct
    assert not judges[0].judge(ending, Problem("", str(value + 1))).correct


def tables(draw):
    rows = [[f"Q{soup(draw, IN_TABLES, 6)}?", f"R{soup(draw, IN_TABLES, 3)}!"] for _ in range(3)]
    rows = [[cell.replace("\0", "").replace("\r", "") for cell in row] for row in rows]
    csv.writer(text := io.StringIO(), delimiter=draw.choice(",;\t|")).writerows(
        [["Question", "Answer"], *rows]
    )
    data = text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"]))
    (file := Path("t.csv")).write_bytes(data)
    questions = [problem.question.split() for problem in ProblemFile(file).read()]
    assert questions == [question.split() for question, _ in rows]  # reading tidies spaces

    if draw.random() < 0.5:
        data = json.dumps([{"question": q, "answer": junk(draw)} for q, _ in rows]).encode()
    start, end = sorted(draw.choices(range(len(data) + 1), k=2))
    damage = draw.choice([soup(draw, IN_TABLES).encode(), draw.randbytes(draw.randrange(9))])
    file = file.with_suffix(draw.choice([".csv", ".tsv", ".json", ".jsonl"]))
    file.write_bytes(data[:start] + damage + data[draw.choice([start, end]) :])
    for read in (ProblemFile(file).read, lambda: [*read_document(file)]):
        with suppress(InputError):
            read()


def chunks(draw):
    text, room = soup(draw, IN_PROSE, 400), draw.choice([8, 60, 250])
    passages = [*chunk(text, lambda part: len(part) // 4 + 1, room)]
    assert "".join(sentences(text)) == text
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(0 < len(passage) <= 4 * room for passage in passages)


def junk(draw, depth=4):
    kind = draw.randrange(4 if depth else 1)
    if not kind:
        return draw.choice([None, True, 0, 1, -1, 1e400, 10**30, "", "\ud800", *IN_EVENTS])
    items = [junk(draw, depth - 1) for _ in range(draw.randrange(4))]
    return items if kind == 1 else {draw.choice(IN_EVENTS): item for item in items}


def streams(draw):
    def events(data):
        cuts = [0, *sorted(draw.choices(range(len(data) + 1), k=draw.randrange(9))), len(data)]
        parts, reader = [*(data[a:b] for a, b in pairwise(cuts)), EventReader.END], EventReader()
        return [text for part in parts for text in map(event_data, reader.feed(part)) if text]

    values = [{draw.choice(IN_EVENTS): junk(draw) for _ in range(4)} for _ in range(4)]
    sent = b"".join(with_data(draw.choice([b"", b": ping", b"event: a"]), v) for v in values)
    sent = sent.replace(b"\n", draw.choice([b"\n", b"\r\n"]))
    assert [*map(json.loads, events(sent))] == values
    noise = soup(draw, ["data:", "data: [DONE]", "\r\n", "\r\n\r\n"]).encode()
    assert events(noise) == events(noise)
    for dialect in (CHAT, RESPONSES, MESSAGES):
        reply = dialect.reader("name", None)
        for value in values:
            reply.see(value)
        assert isinstance(reply.text, str)


TARGETS = {target.__name__: target for target in (answers, tables, chunks, streams)}


def main(name, seconds, seed=0):
    logging.disable()
    end, faults = time.process_time() + float(seconds), {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for number in count(int(seed)):
            if (began := time.process_time()) > end:
                break
            try:
                TARGETS[name](Random(number))
                if time.process_time() - began > 2:
                    raise TimeoutError(f"case {number} is slow")
            except Exception as error:
                if faults.setdefault(fault := repr(error)[:60], number) == number:
                    print(number, fault, flush=True)
    print(f"{name}: {number - int(seed):,} cases, {len(faults)} kinds of fault")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
