"""What `add` does to stored passages when their file is gone, empty or unreadable."""

import os
import shutil
from pathlib import Path

import pypdfium2
import pytest

from armrag import InputError, Review

FEE, HOURS = "The fee is 30 euros.", "We open at nine."


@pytest.fixture
def docs(place, memory):
    Path("docs").mkdir()
    Path("docs/fee.txt").write_text(FEE)
    Path("docs/hours.txt").write_text(HOURS)
    memory.add("docs")
    return Path("docs")


def answering(memory):
    return sorted(hit.entry.text for hit in memory.search("fee", 10, floor=-1))


def id_of(memory, text):
    return next(entry.id for entry in memory.entries() if entry.text == text)


def test_a_deleted_file_is_retired_until_it_comes_back(cli, memory, docs):
    before = list(memory.entries())
    (docs / "fee.txt").unlink()
    assert "1 passage retired" in cli("add", docs).out
    assert answering(memory) == [HOURS]
    assert memory.add(docs).retired == 0
    assert "not held whole" not in cli("doctor").out
    (docs / "fee.txt").write_text(FEE)
    assert "1 passage restored" in cli("add", docs).out
    assert list(memory.entries()) == before


@pytest.mark.parametrize("more", ["", "# Town\nWe are in Leeds."])
def test_an_edited_passage_comes_back_as_last_edited(memory, docs, more):
    (file := docs / "late.md").write_text(text := "# Late\nPay 5.\n# Lost\nPay 9.\n")
    memory.add(docs)
    first = Review(memory).edit(id_of(memory, "Pay 5."), "Pay 6.")
    Review(memory).edit(first.id, "Pay 7.")
    file.unlink()
    assert memory.add(docs).retired == 2
    assert answering(memory) == [FEE, HOURS]
    memory.forget(id_of(memory, "Pay 9."))
    memory.add(docs)
    file.write_text(text + more)
    memory.add(docs)
    assert [text for text in answering(memory) if "Pay" in text] == ["Pay 7.", "Pay 9."]


def test_a_file_that_comes_back_changed_gives_only_its_new_text(memory, docs):
    (docs / "fee.txt").unlink()
    memory.add(docs)
    (docs / "fee.txt").write_text("The fee is 14 euros.")
    memory.add(docs)
    assert answering(memory) == ["The fee is 14 euros.", HOURS]


def test_a_restored_passage_stays_until_sync_erases_it(cli, memory, docs):
    (docs / "fee.txt").unlink()
    memory.add(docs)
    cli("restore", id_of(memory, FEE))
    assert "Restored passages" in cli("add", docs).err
    assert answering(memory) == [FEE, HOURS]
    assert memory.add(docs, sync=True).removed == 1
    assert [entry.text for entry in memory.entries()] == [HOURS]


def test_what_is_renamed_answers_once_and_keeps_its_edits(memory, docs):
    Review(memory).edit(id_of(memory, FEE), "The fee is 14 euros.")
    (docs / "fee.txt").rename(docs / "price.txt")
    memory.add(docs)
    assert answering(memory) == ["The fee is 14 euros.", HOURS]
    memory.add(moved := docs.rename("papers"))
    assert answering(memory) == ["The fee is 14 euros.", HOURS]
    Review(memory).edit(memory.search("fee", 1)[0].entry.id, "The fee is 7 euros.")
    memory.add(moved.rename(docs))
    assert answering(memory) == ["The fee is 7 euros.", HOURS]


@pytest.mark.parametrize("content", [b"", b" \n", b"\xef\xbb\xbf", b"\x89PNG\0\0\0\1\2"])
def test_an_upload_that_is_refused_changes_nothing(proxy, cli, content):
    proxy.http.post("/api/documents?name=fee.txt", content=FEE)
    before = proxy.items("entries")
    for name in ("fee.txt", "new.txt"):
        assert proxy.http.post(f"/api/documents?name={name}", content=content).status_code == 400
    assert proxy.items("entries") == before
    assert "not held whole" not in cli("doctor").out
    assert proxy.http.post("/api/documents?name=fee.txt", content=FEE).json()["unchanged"] == 1


def test_a_folder_out_of_reach_retires_nothing(cli, memory, docs, monkeypatch):
    def fail(path):
        raise OSError(5, "Input/output error", str(path))

    shutil.rmtree(docs)
    assert cli("add", docs).status == 2
    docs.mkdir()
    with monkeypatch.context() as patch:  # permissions would not stop root
        patch.setattr(os, "scandir", fail)
        with pytest.raises(InputError):
            memory.add(docs)
    assert answering(memory) == [FEE, HOURS]
    assert memory.add(docs).retired == 2


@pytest.mark.parametrize("blank", ["", " \n\t"])
def test_an_emptied_file_is_retired_until_it_has_text(cli, memory, docs, blank):
    Review(memory).edit(id_of(memory, FEE), "The fee is 14 euros.")
    (docs / "fee.txt").write_text(blank)
    ran = cli("add", docs / "fee.txt", "--json")
    assert ran.last["retired"] == 1
    assert "holds no text. Its passages that were not found are retired" in ran.err
    assert answering(memory) == [HOURS]
    (docs / "fee.txt").write_text(FEE)
    memory.add(docs)
    assert answering(memory) == ["The fee is 14 euros.", HOURS]


def test_a_file_that_breaks_off_late_changes_nothing(memory, jsonl, monkeypatch):
    monkeypatch.setattr("armrag.readers.json_rows._STREAM_ABOVE_BYTES", 0)

    def rows(shelf):
        return [{"title": "T", "text": f"Part {n}.", "shelf": shelf} for n in range(300)]

    memory.add(jsonl("parts.jsonl", rows("old")))
    before = list(memory.entries())
    with Path(jsonl("parts.jsonl", rows("new"))).open("a") as file:
        file.write('\n{"title": \n')
    with pytest.raises(InputError):
        memory.add("parts.jsonl")
    assert list(memory.entries()) == before
    memory.add(jsonl("parts.jsonl", rows("new")))
    assert {entry.metadata["shelf"] for entry in memory.entries()} == {"new"}


def test_a_page_that_turns_unreadable_is_retired_not_deleted(memory, data, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no OCR

    def add_with(second):
        pdf = pypdfium2.PdfDocument.new()
        for name in ("autogen_paper_page.pdf", second):
            pdf.import_pages(pypdfium2.PdfDocument(data / "documents" / name), [0])
        pdf.save("a.pdf")
        return memory.add("a.pdf")

    add_with("two_column.pdf")
    before = list(memory.entries())
    assert add_with("no_text_layer.pdf").retired == sum(entry.page == 2 for entry in before)
    assert add_with("two_column.pdf").encoded == 0
    assert list(memory.entries()) == before
