"""Join a log's records into requests with verdicts, on disk, since they come in any order."""

import json
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from armrag.core.conversation import refers_back
from armrag.core.forms import Tool
from armrag.core.records import digest
from armrag.readers.logs.records import MODEL, Bill, Curated, Generation, Logged, Score, Span
from armrag.readers.logs.runs import Run, runs_in
from armrag.readers.logs.scores import Rule

Json = dict[str, Any]

_DEEPEST = 100
_TABLES = f"""
    CREATE TABLE steps (id UNIQUE, alias, trace, level, question, depth, time, step);
    CREATE TABLE spans (id PRIMARY KEY, parent);
    CREATE TABLE scores ({", ".join(Score._fields)}, UNIQUE (id));
    CREATE TABLE tools (id PRIMARY KEY, tools);
    CREATE TABLE runs (time, position, ended, run);
    CREATE TABLE scored (span PRIMARY KEY, run);
    CREATE INDEX scored_by_run ON scored (run);
"""
_TIDYING = """
    CREATE INDEX steps_by_trace ON steps (trace, level);
    DELETE FROM steps WHERE trace != ''
        AND level > (SELECT min(level) FROM steps AS other WHERE other.trace = steps.trace);
    UPDATE scores SET subject = otherwise
        WHERE otherwise != '' AND subject NOT IN (SELECT alias FROM steps);
    DELETE FROM scores WHERE subject = '';
    CREATE INDEX scores_by_subject ON scores (subject);
"""


class Joiner:
    """Takes records, and once it is finished, gives the requests in order of time."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._rule = db, Rule(None, {})
        self._tools = lru_cache(256)(self._read_tools)
        self._named = lru_cache(256)(self._keep_tools)
        db.executescript(_TABLES)

    def add(self, record: Generation | Curated | Span | Score, source: str, place: str) -> None:
        """A record that comes again under its id replaces the first."""
        if isinstance(record, Span | Score):
            self._put("spans" if isinstance(record, Span) else "scores", *record)
            return
        tools = self._named(json.dumps([*map(vars, record.tools)]))
        shared = {"source": source, "place": place, "tools": tools}
        if isinstance(record, Generation):
            self._add_generation(record, shared)
            return
        for logged in _examples(record):
            step = {"logged": vars(logged) | shared, "ids": [], "trace": "", "session": ""}
            self._put("steps", None, "", "", MODEL, "", 0, 0, json.dumps(step))

    def finish(self, rule: str | None) -> int:
        """Join each run's steps, and return the number of requests."""
        db = self._db
        db.executescript(_TIDYING)
        highest = db.execute(
            "SELECT name, max(number) FROM scores WHERE correction = '' GROUP BY 1"
        )
        self._rule = Rule(rule, dict(highest))
        steps = db.execute("SELECT question, rowid, step FROM steps ORDER BY 1, depth, time, rowid")
        for _, alike in groupby(steps, itemgetter(0)):
            for run in _runs(json.loads(step) | {"position": at} for _, at, step in alike):
                time = run["logged"]["time"]
                self._put("runs", time, run["position"], run.get("ended", time), json.dumps(run))
        db.execute("CREATE INDEX runs_in_order ON runs (time, position)")
        if db.execute("SELECT 1 FROM scores").fetchone():
            self._hand_down_scores()
        return int(db.execute("SELECT count(*) FROM runs").fetchone()[0])

    def __iter__(self) -> Iterator[Logged]:
        sessions = set[str]()
        for number, text in self._db.execute("SELECT rowid, run FROM runs ORDER BY time, position"):
            run = json.loads(text)
            own = run["logged"] | {"tools": self._tools(run["logged"]["tools"])}
            own |= {"context": (*own["context"],), "bills": (*map(Bill._make, own["bills"]),)}
            logged = self._judged(Logged(**own), number, run)
            if session := run["session"]:
                # Its earlier turns may be in other traces, or before the log begins.
                may_follow = session in sessions or run["level"] != MODEL
                if may_follow and logged.is_first and refers_back(logged.question):
                    logged = replace(logged, omission=logged.omission or "no context")
                sessions.add(session)
            yield logged

    def _add_generation(self, given: Generation, shared: Json) -> None:
        turns = [*given.asked, *given.said]
        *earlier, run = runs_in(turns) or [Run(turns, 0, 0, len(turns))]
        logged = run.logged(earlier)
        is_unreadable = logged.omission == "not text" and given.omission != "failed"
        logged = replace(
            logged,
            omission=logged.omission if is_unreadable else given.omission or logged.omission,
            model=given.model,
            time=given.time,
            bills=(given.bill,),
        )
        step = {name: getattr(given, name) for name in ("trace", "session", "level")}
        step |= {"logged": vars(logged) | shared, "ids": [*filter(None, (given.id, given.alias))]}
        if logged.omission != "failed":
            before, after = (
                replace(run, end=len(given.asked)).link(given.trace),
                run.link(given.trace),
            )
            step |= {"follows": before, "leads": after if after != before else ""}
        about = (given.trace, given.level, digest(logged.question), len(turns), given.time)
        self._put("steps", given.id or None, given.alias, *about, json.dumps(step))

    def _hand_down_scores(self) -> None:
        """The score of a trace, or of a span above several runs, is for the last of them."""
        for number, text in self._db.execute(
            "SELECT rowid, run FROM runs ORDER BY ended, position"
        ):
            run = json.loads(text)
            above = [run["trace"], *run["ids"][:1]]
            while len(above) < _DEEPEST and (parent := self._parent(above[-1])):
                above.append(parent)
            for span in above if run["logged"]["omission"] != "failed" else ():
                self._put("scored", span, number)

    def _judged(self, logged: Logged, number: int, run: Json) -> Logged:
        """A good score for one of its steps says nothing of the calls that came after."""
        if logged.is_curated:
            return logged
        spans = self._db.execute("SELECT span FROM scored WHERE run = ?", [number])
        scores = self._scores({*run["ids"], *(span for (span,) in spans)})
        scores += [s for s in self._scores(run.get("partial", ())) if self._rule.mark(s) is False]
        corrections = [score.correction for score in scores if score.correction]
        # What was said about the tools' results may be corrected, though the calls were not.
        if corrections and not logged.bills[1:]:
            return replace(logged, reply=corrections[-1], correct=True, model="")
        return replace(logged, correct=self._rule.verdict(scores))

    def _scores(self, subjects: Iterable[str]) -> list[Score]:
        query = "SELECT * FROM scores WHERE subject = ?"
        return [Score(*row) for each in sorted(subjects) for row in self._db.execute(query, [each])]

    def _parent(self, span: str) -> str:
        found = self._db.execute("SELECT parent FROM spans WHERE id = ?", [span]).fetchone()
        return str(found[0]) if found else ""

    def _keep_tools(self, tools: str) -> str:
        self._put("tools", name := digest(tools), tools)
        return name

    def _read_tools(self, name: str) -> tuple[Tool, ...]:
        ((tools,),) = self._db.execute("SELECT tools FROM tools WHERE id = ?", [name])
        return tuple(Tool(**each) for each in json.loads(tools))

    def _put(self, table: str, *values: object) -> None:
        self._db.execute(f"REPLACE INTO {table} VALUES ({','.join('?' * len(values))})", values)


def _examples(chat: Curated) -> list[Logged]:
    runs, found = runs_in(chat.turns), []
    for at, run in enumerate(runs):
        logged = replace(run.logged(runs[:at]), correct=True, is_curated=True)
        if run.replying & chat.unvouched:
            logged = replace(logged, omission="weight 0")
        elif logged.omission == "broken call":
            raise ValueError("a tool call has no name, or its arguments are not a JSON object")
        found.append(logged)
    if all(each.omission in {"no question", "no reply"} for each in found):
        raise ValueError("it needs a message from the user, and then one from the assistant")
    return found


def _runs(steps: Iterable[Json]) -> Iterator[Json]:
    """From the steps for one question, shortest first. Each takes in the one that it follows."""
    unfinished = defaultdict[str, deque[Json]](deque)
    for step in steps:
        own = step["logged"]
        if before := unfinished.get(step.get("follows", "")):
            step = _continued(before.popleft(), step)
        elif step.get("follows"):  # the log lacks its first step
            own["bills"].insert(0, Bill(cost=0))
        if step.get("leads"):
            unfinished[step["leads"]].append(step)
        else:
            yield step
    yield from (step for waiting in unfinished.values() for step in waiting)


def _continued(before: Json, step: Json) -> Json:
    old, new = before["logged"], step["logged"]
    is_same = old["reply"] == new["reply"]
    kept = {name: old[name] for name in ("time", "place", "instructions")}
    return step | {
        "logged": new | kept | {"bills": old["bills"] + new["bills"]},
        "ended": new["time"],
        "position": before["position"],
        "ids": step["ids"] + before["ids"] * is_same,
        "partial": before.get("partial", []) + before["ids"] * (not is_same),
    }
