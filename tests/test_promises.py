"""Programs written against a release keep working, and its memories open whole."""

import gzip
import json
import subprocess
from pathlib import Path

import promises
import pytest
from scripted import ScriptedModel, add_up

from armrag import Memory, Review, Solver, diagnose, export_entries


def test_the_public_surface_is_kept_and_recorded():
    old, new = promises.recorded(), promises.surface()
    assert promises.breaks(old, new) == []
    assert old == new, "To promise the additions, run: python tests/promises.py"


def test_a_break_is_told_from_an_addition():
    old = {"f": ["0:a", "b?", "c?"], "g": []}
    assert promises.breaks(old, {"f": ["0:a?", "b?", "c?", "d?"], "g": [], "h": ["x"]}) == []
    found = promises.breaks(old, {"f": ["1:a", "b"]})
    assert found == ["f: 0:a", "f: 1:a", "f: b", "f: b?", "f: c?", "g"]


KEPT = {file.name for ending in ("db", "sql") for file in promises.FOLDER.glob(f"*.{ending}.gz")}


@pytest.mark.parametrize("name", sorted({*KEPT, *promises.NEWEST}))
def test_a_released_memory_opens_whole(name, request, caplog):
    data = gzip.decompress((file := promises.FOLDER / name).read_bytes())
    if name.startswith("sqlite"):
        Path(place := "armrag.db").write_bytes(data)
    else:
        place = request.getfixturevalue("postgres").new_database()
        psql = request.getfixturevalue("program")("psql")
        subprocess.run([psql, "-qv", "ON_ERROR_STOP=1", place], input=data, check=True)
    with Memory(place) as memory, memory.sibling("étude") as files:
        rows = json.loads(json.dumps([*export_entries(memory, all_collections=True)]))
        kept = json.loads(gzip.decompress(promises.entries_of(file).read_bytes()))
        assert [{key: new[key] for key in old} for old, new in zip(kept, rows, strict=True)] == kept
        assert [row["owner"] for row in rows] == [row.get("owner", "") for row in kept]
        found = diagnose(memory, all_collections=True)
        assert {each.level for each in found if each.subject != "étude: readers"} == {"ok"}

        for retriever in ("dense", "bm25", "structure"):
            assert memory.search("What is 20 plus 21?", retriever=retriever)[0].entry.answer == "41"
        assert not caplog.records  # the fit was found
        (hit,) = files.search("東京", retriever="bm25", where={"source": "upload:handbook.md"})
        assert files.search("Office hours in Japan?")[0].entry == hit.entry

        learnt = Solver(ScriptedModel(add_up), memory).learn(promises.PROBLEMS)
        assert learnt.solved == 30
        assert learnt.unsolved == 1
        assert learnt.calls == 0
        (waiting,) = (review := Review(memory)).waiting()
        review.feedback(waiting.id, correct=True)
        assert memory.search("Who waits?")[0].entry.rationale == "This reply."
