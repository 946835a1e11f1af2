"""Nothing that was acknowledged is lost: to a kill, a full disk, other writers or a restart."""

import time
from pathlib import Path

import pytest
from crashes import JOBS, Unit, Writer, check, kill_repeatedly
from serving import eventually

from armrag import Memory, back_up

pytestmark = pytest.mark.slow


@pytest.fixture
def whole_place(place):
    """Writers do not share our working directory."""
    return place if "://" in place else str(Path(place).resolve())


@pytest.fixture
def crowd(tmp_path):
    writers = []

    def start(place, count):
        writers.extend(Writer(place, tmp_path, JOBS[n % 4], f"w{n}") for n in range(count))
        for writer in writers:
            writer.start()
        return writers

    yield start
    for writer in writers:
        writer._process.kill()


def advance(writers, steps, meanwhile=lambda: None):
    goals = [writer.listen().done + steps for writer in writers]

    def is_reached():
        meanwhile()
        return all(w.listen().done >= goal for w, goal in zip(writers, goals, strict=True))

    eventually(is_reached, 120)


def test_kills_at_random_moments(whole_place, tmp_path):
    writers = kill_repeatedly(whole_place, tmp_path, 20)
    assert sum(writer.done for writer in writers) > 0
    check(whole_place, writers)


def test_eight_writers_beside_a_reader_and_a_backup(whole_place, crowd):
    writers = crowd(whole_place, 8)
    with Memory(whole_place, encoder=Unit()) as reader:

        def read():
            hits = reader.search("step", 99, kind="passage", where={"source": str(writers[0].file)})
            assert len(hits) in (0, 13)
            assert len({hit.entry.text.split(" part")[0] for hit in hits}) <= 2

        advance(writers, 3, read)
        before = [writer.listen().done for writer in writers]
        back_up(reader, "copy.db")
    for writer in writers:
        writer.kill()
    assert [error for writer in writers for error in writer.errors] == []
    check(whole_place, writers)
    with Memory("copy.db") as copy:
        questions = {entry.searched for entry in copy.entries()}
        assert f"w3 step {before[3] - 1} row" in questions
        assert copy.stats()["passages"] == 26


@pytest.mark.parametrize("job", JOBS)
def test_a_write_that_finds_no_room_says_so_and_loses_nothing(tmp_path, job):
    writer = Writer(place := str(tmp_path / "armrag.db"), tmp_path, job, job)
    writer.start(most_bytes=3_000_000)
    eventually(lambda: writer.listen().errors)
    writer.kill()
    assert writer.done
    assert "Check the disk's free space" in writer.errors[0]
    check(place, [writer])
    writer.start()
    advance([writer], 2)
    writer.kill()
    check(place, [writer])


def test_postgresql_crashes_and_restarts_under_load(postgres, crowd):
    advance(writers := crowd(place := postgres.new_database(), 4), 2)
    postgres.stop()
    time.sleep(0.5)
    postgres.start()
    advance(writers, 2)
    for writer in writers:
        writer.kill()
    check(place, writers)
