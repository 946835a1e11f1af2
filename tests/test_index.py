"""The approximate index. The limits are lowered, so that a few thousand entries need one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scripted import Hashing
from serving import eventually
from test_structure import ASKED, taught

from armrag import Entry, Memory, back_up, diagnose

pytestmark = pytest.mark.usefixtures("soon_indexed")

VECTORS = np.random.default_rng(0).normal(size=(3000, 16)).astype(np.float32)
QUERIES = np.random.default_rng(1).normal(size=(20, 16)).astype(np.float32)


def passage(n):
    metadata = {"half": n % 2, "rare": n % 500 == 0, "third": n % 3}
    return Entry(kind="passage", text=f"the passage w{n}", page=n, metadata=metadata)


def fill(place="armrag.db", numbers=range(3000)):
    with Memory(place, encoder=Hashing()) as memory:
        memory.remember(map(passage, numbers), VECTORS[numbers])


def recall(memory, numbers=range(3000), **options):
    numbers, shares = np.array(numbers), []
    for query in QUERIES:
        best = numbers[np.argsort(-VECTORS[numbers] @ query)[:5]]
        hits = memory.nearest(query, 5, **options)
        assert len(hits) == len(best)
        assert all(hit.entry.page in numbers for hit in hits)
        assert [h.score for h in hits] == pytest.approx(
            [VECTORS[h.entry.page] @ query for h in hits]
        )
        shares.append(len({hit.entry.page for hit in hits} & {*best}) / len(best))
    return np.mean(shares)


def index_state(memory):
    (found,) = [finding for finding in diagnose(memory) if "index" in finding.subject]
    return found.level


def files():
    return sorted(Path("armrag.db-index").glob("*.hnsw"))


def test_it_honours_filters_and_retirements(place, memory, monkeypatch):
    monkeypatch.setattr("armrag.memory.store.search._NARROW", 100)
    fill(place)
    assert index_state(memory) == "ok"
    assert recall(memory) > 0.9
    assert recall(memory, range(1, 3000, 2), where={"half": 1}) > 0.9
    assert recall(memory, range(0, 3000, 500), where={"rare": True}) == 1
    assert recall(memory, range(0, 3000, 6), where={"half": 0, "third": 0}) > 0.9
    assert memory.nearest(QUERIES[0], where={"half": 7}) == []
    memory.stored.set_status([passage(n).id for n in range(3, 3000)], "retired")
    assert recall(memory, range(3)) == 1


def test_newer_entries_do_not_stand_in_for_better_ones_behind_retired_ones(place, memory):
    order = np.argsort(-VECTORS[:500] @ QUERIES[0]).tolist()
    fill(place, order[:-1])
    fill(place, order[-1:])
    with Memory(place, encoder=Hashing()) as other:
        other.remember([Entry(question="far", rationale="away")], [-QUERIES[0]])
    memory.stored.set_status([passage(n).id for n in order[:30]], "retired")
    assert memory.nearest(QUERIES[0], 1)[0].entry.page == order[30]


def test_it_opens_without_a_rebuild_and_follows_other_processes(memory):
    fill(numbers=range(2000))
    before = files()
    assert recall(memory, range(2000)) > 0.9
    program = f"""
import numpy as np
from scripted import Hashing
from armrag import Entry, Memory
with Memory(encoder=Hashing()) as memory:
    memory.remember([Entry(kind="passage", text="new", page=-1)], [9 * np.ones(16)])
    memory.forget({passage(int((VECTORS[:2000] @ QUERIES[0]).argmax())).id!r})
"""
    memory.close()
    assert files() == before
    best = memory.nearest(QUERIES[0], 1)[0].entry
    subprocess.run([sys.executable, "-c", program], env={"PYTHONPATH": Path(__file__).parent})
    assert memory.nearest(np.ones(16), 1)[0].entry.text == "new"
    assert best not in [hit.entry for hit in memory.nearest(QUERIES[0], 50)]
    fill(numbers=range(2000, 3000))
    assert "3,000 entries" in str(diagnose(memory)) or "3,001 entries" in str(diagnose(memory))


@pytest.mark.parametrize("harm", ["truncate", "flip", "delete"])
def test_a_damaged_index_is_rebuilt_even_while_in_use(memory, harm):
    fill()
    assert recall(memory) > 0.9
    (file,) = files()
    data = file.read_bytes()
    harmed = data[:1000] if harm == "truncate" else data[:5000] + b"\xff" * 64 + data[5064:]
    file.unlink() if harm == "delete" else file.write_bytes(harmed)
    assert index_state(memory) == "fault"
    assert recall(memory) > 0.9
    eventually(lambda: index_state(memory) == "ok")
    assert recall(memory) > 0.9


def test_doctor_mends_it(cli):
    fill()
    files()[0].write_bytes(b"")
    broken = cli("doctor")
    assert broken.status == 1
    assert "armrag doctor --mend" in broken.out
    assert cli("doctor", "--mend", "--json").last["faults"] == 0


def test_a_restored_backup_never_uses_a_later_index(memory):
    fill(numbers=range(100))
    back_up(memory, "old.db")
    memory.close()
    fill(numbers=range(100, 1000))
    Path("old.db").replace("armrag.db")
    fill(numbers=range(2000, 3000))
    assert recall(memory, [*range(100), *range(2000, 3000)]) > 0.9


@pytest.mark.parametrize("has_faiss", [True, False])
def test_forgetting_reaches_the_vectors_in_it(memory, monkeypatch, has_faiss):
    import faiss

    def nearest_copy():
        indexes = [faiss.read_index(str(file)) for file in files()]
        rows = [np.abs(each.reconstruct_n() - VECTORS[7]).max(1).min() for each in indexes]
        return min(rows, default=9)

    fill()
    assert nearest_copy() < 0.1
    monkeypatch.setattr("armrag.memory.store.sqlite.index.has_faiss", lambda: has_faiss)
    memory.forget(passage(7).id)
    assert nearest_copy() > 0.5
    assert len(files()) == has_faiss
    assert recall(memory, [n for n in range(3000) if n != 7]) > 0.9


def test_on_macos_faiss_stays_out_of_the_process():
    program = """
import sys
from armrag.memory.store.sqlite import graph
graph.RUNS_APART = True
from scripted import Hashing
from armrag import Entry, Memory
from armrag.memory.store.sqlite import indexing
indexing.INDEXED_FROM = 50
with Memory(encoder=Hashing()) as memory:
    entries = [Entry(kind="passage", text=str(n), model=str(n)) for n in range(99)]
    memory.remember(entries)
    memory.close()
    memory.forget(entries[0].id)
    print(len(memory.search("0")), memory.search("0", where={"model": "5"})[0].entry.text)
    print("faiss" in sys.modules)
"""
    path = {"PYTHONPATH": Path(__file__).parent}
    said = subprocess.check_output([sys.executable, "-c", program], env=path, text=True)
    assert said.split() == ["3", "5", "False"]
    assert len(files()) == 1


def test_keyword_search_leaves_out_common_terms_only_if_it_can(place, memory, monkeypatch):
    monkeypatch.setattr("armrag.memory.store.search._MOST_MATCHES", 50)
    monkeypatch.setattr("armrag.memory.store.search.INDEXED_FROM", 12)
    fill(place, range(200))
    assert [h.entry.page for h in memory.search("the w7 w9", 2, retriever="bm25")] == [7, 9]
    assert [h.entry.page for h in memory.search("the w7", 2, retriever="bm25")] == [7, 0]


def test_structure_scores_only_candidates_in_a_large_collection(place, memory, monkeypatch):
    memory.remember(Entry(**row) for row in taught(96))
    memory.train_structure()
    wanted = [hit.entry.group for hit in memory.search(ASKED, retriever="structure")]
    assert wanted != [hit.entry.group for hit in memory.search(ASKED)]
    for name, value in (("MOST_PROBLEMS", 40), ("_NEAR_IN_MEANING", 3), ("_NEAR_IN_SHAPE", 10)):
        monkeypatch.setattr(f"armrag.memory.structure.index.{name}", value)
    memory.close()
    assert [hit.entry.group for hit in memory.search(ASKED, retriever="structure")] == wanted
