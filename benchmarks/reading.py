"""Reading documents, against the readers of an earlier commit; and the memory for a long PDF.

Each arm runs in a process of its own, without OCR, and they take turns. Times are CPU seconds for
all of the files in `documents`: `first` includes the imports, and `warm` is the best of ten more
passes. `ratio` is the earlier readers' warm time over ours. The long PDF repeats a page of a paper.
"""

import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCUMENTS = ROOT.parent / "shared" / "data" / "documents"
EARLIER, PAGES, TURNS = "46b0ae6", 1000, 5


def measure(passes: int, files: list[Path]) -> None:
    """Print the times and the peak memory of this process."""
    logging.disable()
    times = []
    for _ in range(passes):
        began = time.process_time()
        from armrag.readers.documents import read_document

        for file in files:
            list(read_document(file))
        times.append(time.process_time() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )
    print(json.dumps({"first": times[0], "warm": min(times), "peak_mb": peak}))


def run(source: Path, passes: int, *files: Path) -> dict[str, float]:
    """With the readers in that folder."""
    command = [sys.executable, __file__, str(passes), *map(str, files)]
    environment = os.environ | {"PYTHONPATH": str(source), "PATH": ""}
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    """Print one JSON line."""
    import pypdfium2

    found = {}
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", EARLIER, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        arms = {"armrag": ROOT / "src", "peer": Path(folder, "src")}
        turns = [
            {name: run(source, 11, *sorted(DOCUMENTS.iterdir())) for name, source in arms.items()}
            for _ in range(TURNS)
        ]
        long, page = pypdfium2.PdfDocument.new(), DOCUMENTS / "autogen_paper_page.pdf"
        long.import_pages(pypdfium2.PdfDocument(page), [0] * PAGES)
        long.save(file := Path(folder, "long.pdf"))
        for name, source in arms.items():
            for kind in ("first", "warm"):
                found[f"{name}_{kind}"] = round(min(turn[name][kind] for turn in turns), 3)
            of_long = run(source, 1, file)
            found[f"{name}_long_seconds"] = round(of_long["first"], 1)
            found[f"{name}_long_peak_mb"] = of_long["peak_mb"]
    ratio = round(found["peer_warm"] / found["armrag_warm"], 2)
    print(json.dumps(found | {"ratio": ratio, "peer": f"armrag's readers at {EARLIER}"}))


if __name__ == "__main__":
    measure(int(sys.argv[1]), [*map(Path, sys.argv[2:])]) if sys.argv[1:] else main()
