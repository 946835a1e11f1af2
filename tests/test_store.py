"""Both stores, with and without an index, against a plain model of what they should hold."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from scripted import Hashing, solved

from armrag import Entry, InputError, Memory, Review, import_entries

WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord"]
COLLECTIONS = st.sampled_from(["one", "two"])
NUMBERS = st.integers(0, 39)


def entry(number):
    text, metadata = f"{WORDS[number % 6]} {number}", {"third": number % 3}
    if number % 2:
        return Entry(kind="passage", text=text, metadata=metadata)
    return solved(text, metadata=metadata, group="given")


class Machine(RuleBasedStateMachine):
    """One handle writes, and another reads, as two processes would."""

    def __init__(self, place, folder):
        super().__init__()
        self.place, self.file, self.encoder = place, folder / "document.jsonl", Hashing()
        self.held = {"one": {}, "two": {}}
        self.writers, self.readers = self.opened(), self.opened()

    def opened(self):
        return {name: Memory(self.place, name) for name in self.held}

    def writer(self, name):
        self.writers[name].close()
        self.writers[name] = Memory(self.place, name, encoder=self.encoder)
        return self.writers[name]

    @rule(name=COLLECTIONS, first=NUMBERS, count=st.integers(1, 30))
    def remember(self, name, first, count):
        given = [entry(number) for number in range(first, first + count)]
        new = {each.id: each for each in given if each.id not in self.held[name]}
        assert self.writer(name).remember(given) == len(new)
        self.held[name] |= new

    @rule(name=COLLECTIONS, numbers=st.lists(NUMBERS, min_size=1, max_size=12))
    def forget(self, name, numbers):
        ids = {entry(number).id for number in numbers}
        assert self.writer(name).forget(*ids) == len(ids & self.held[name].keys())
        self.held[name] = {key: each for key, each in self.held[name].items() if key not in ids}

    @rule(name=COLLECTIONS, numbers=st.lists(NUMBERS, max_size=20), back=st.booleans())
    def retire_or_restore(self, name, numbers, back):
        ids = [key for number in numbers if (key := entry(number).id) in self.held[name]]
        writer, status = self.writer(name), "active" if back else "retired"
        Review(writer).restore(*ids) if back else writer.stored.set_status(ids, status)
        self.held[name] |= {key: replace(self.held[name][key], status=status) for key in ids}

    @rule(name=COLLECTIONS, numbers=st.lists(NUMBERS, min_size=1, max_size=14, unique=True))
    def replace_the_document(self, name, numbers):
        texts, source = [f"{WORDS[n % 6]} row {n}" for n in numbers], str(self.file)
        self.file.write_text("".join(f'{{"title": "T", "text": "{text}"}}\n' for text in texts))
        self.writer(name).add(self.file)
        new = [
            Entry(kind="passage", text=text, title="T", source=source, metadata={"line": line})
            for line, text in enumerate(texts, 1)
        ]
        kept = [each for each in self.held[name].values() if each.source != source]
        self.held[name] = {each.id: each for each in (*kept, *new)}

    @rule(width=st.sampled_from([8, 16]), version=st.sampled_from("ab"))
    def reencode(self, width, version):
        encoder = Hashing(version, width)
        for name in self.held:
            self.writer(name).reencode(encoder)
        self.encoder = encoder

    @rule()
    def reopen(self):
        for memory in (*self.writers.values(), *self.readers.values()):
            memory.close()

    @invariant()
    def agrees(self):
        (query,) = self.encoder.encode(["query"])
        for name, reader in self.readers.items():
            stored = [replace(each, created="") for each in reader.entries()]
            assert len(stored) == len(self.held[name])
            assert {each.id: each for each in stored} == self.held[name]
            active = [each for each in stored if each.status == "active"]
            active.sort(key=lambda each: -self.encoder.encode([each.searched])[0] @ query)
            for options, wanted in (
                ({}, active),
                ({"kind": "passage"}, [each for each in active if each.kind == "passage"]),
                ({"where": {"third": 1}}, [e for e in active if e.metadata.get("third") == 1]),
                ({"where": {"line": 2}}, [e for e in active if e.metadata.get("line") == 2]),
            ):
                found = [hit.entry.id for hit in reader.nearest(query, 4, **options)]
                assert found == [each.id for each in wanted[:4]]
            matches = {hit.entry.id for hit in reader.search("birch amber", 99, retriever="bm25")}
            assert matches == {e.id for e in active if e.text.startswith(("amber", "birch"))}

    def teardown(self):
        self.reopen()


def test_any_changes_leave_what_a_plain_model_holds(place, soon_indexed, request, tmp_path):
    def machine():
        folder = Path(tempfile.mkdtemp(dir=tmp_path)).resolve()
        if place.startswith("postgresql"):
            return Machine(request.getfixturevalue("postgres").new_database(), folder)
        return Machine(folder / "m.db", folder)

    run_state_machine_as_test(machine, settings=settings(max_examples=12, stateful_step_count=15))


def test_any_text_comes_back_as_it_went_in(place):
    odd = "NUL \0, \uffff0, %s ? IN ? ' \\ " + "x" * 9000
    with Memory(place, "it's %s?", encoder=Hashing()) as memory:
        memory.remember([given := solved(odd, odd, odd, metadata={odd: odd}, source="a\0b")])
        (hit,) = memory.search(odd, retriever="hybrid", where={odd: odd})
    assert replace(hit.entry, created="", group="") == given


def test_keywords_rank_by_rarity_and_share_their_stems(place, memory):
    common = [Entry(kind="passage", text=f"river river river number {n}") for n in range(9)]
    memory.remember([*common, Entry(kind="passage", text="Otters were swimming in some water")])
    assert memory.search("river otter swims", retriever="bm25")[0].entry.text.startswith("Otters")


def test_vectors_that_were_made_elsewhere(place, memory, cli, jsonl):
    from armrag.models.encoders import DEFAULT_ENCODER, open_encoder

    texts = ["Bees dance.", "Rivers flood in spring. " * 90, "Taxes are due.", "Chess is a game."]
    file = jsonl("d.jsonl", [{"title": "Note", "text": text} for text in texts])
    vectors = open_encoder(DEFAULT_ENCODER).encode(texts)
    for wrong, said in (
        (vectors[::-1], "Check their order"),
        (vectors[:3], "3 rows for 4"),
        (vectors[:, :9], "9 numbers"),
        (vectors * np.nan, "row 1 is not finite"),
        (np.array([{}]), "numpy.save"),
    ):
        np.save("v.npy", wrong)
        ran = cli("add", file, "--vectors", "v.npy")
        assert ran.status == 2
        assert said in ran.err
    np.save("v.npy", 3 * vectors.astype(float))
    added = cli("add", file, "--vectors", "v.npy", "--json").last
    assert added["passages"] == 4
    assert added["encoded"] == 0
    (hit,) = memory.nearest(vectors[2], 1)
    assert hit.entry.text == "Taxes are due."
    assert hit.score == pytest.approx(1, abs=1e-5)
    problems = jsonl("p.jsonl", [{"question": text, "answer": "1"} for text in texts])
    with pytest.raises(InputError, match="Check their order"):
        import_entries(memory, problems, vectors=vectors[::-1])
    assert cli("import", problems, "--vectors", "v.npy", "--json").last == {"stored": 4}
    with pytest.raises(InputError, match="9 numbers"):
        memory.nearest(vectors[0, :9])
