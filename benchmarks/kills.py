"""Kill writers at random moments, 200 times in each store, and then fill a real disk.

After each, every acknowledged write must be there once, and no document may be half replaced.
The model and the encoder are scripted, and the limits are lowered so that an index is in play.
The full disk is a small tmpfs, which needs `make tools` and Linux.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import crashes
import postgres

DISK_BYTES, BALLAST_BYTES = 24_000_000, 21_000_000


def killed(place: str, folder: str, kills: int) -> dict[str, int]:
    """Counts, if every check held."""
    writers = crashes.kill_repeatedly(place, folder, kills)
    steps = {f"{writer.job}_steps": writer.done for writer in writers}
    return {"kills": kills, **steps, "entries": crashes.check(place, writers)}


def fill_up(disk: Path) -> dict[str, int]:
    """Each job writes until it is refused, and goes on once there is room."""
    steps = {}
    for job in crashes.JOBS:
        (home := disk / job).mkdir()
        (ballast := home / "ballast").write_bytes(bytes(BALLAST_BYTES))
        with tempfile.TemporaryDirectory() as folder:
            (writer := crashes.Writer(place := str(home / "armrag.db"), folder, job, job)).start()
            while not writer.listen().errors:
                time.sleep(0.05)
            assert "free space" in writer.errors[0], writer.errors
            steps[job] = writer.done
            ballast.unlink()
            while writer.listen().done < steps[job] + 3:
                time.sleep(0.01)
            writer.kill()
            crashes.check(place, [writer])
        shutil.rmtree(home)
    return steps


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--fill", type=Path, help=argparse.SUPPRESS)
    if (args := parser.parse_args()).fill:
        print(json.dumps(fill_up(args.fill)))
        return
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        mounts = ["--dev-bind", "/", "/", "--size", str(DISK_BYTES), "--tmpfs", folder]
        command = [postgres.TOOLS / "bwrap", *mounts, sys.executable, __file__, "--fill", folder]
        found["steps_before_a_full_disk"] = json.loads(subprocess.check_output(command))
        found["sqlite"] = killed(f"{folder}/armrag.db", folder, args.kills)
        with postgres.temporary_server() as server:
            found["postgres"] = killed(server.new_database(), folder, args.kills)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
