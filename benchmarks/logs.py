"""Peak memory and time of importing a Langfuse export: `python benchmarks/logs.py [ROWS]`.

The log is made up. Every request differs, and has a system prompt of 1,500 characters. Of each
ten, seven have a good score, one has a bad one, and two have none. `--encoder hashing` stands in
for the default encoder with vectors of the same width, to time the rest.
"""

import argparse
import json
import random
import resource
import tempfile
import time
import zlib
from dataclasses import asdict
from pathlib import Path

import numpy as np

from armrag import Memory, import_log

SYSTEM = "Call a tool to answer the customer. Be brief, and never guess an order's number. " * 19
TOOL = {"name": "find_orders", "parameters": {"properties": {"customer": {}, "city": {}}}}
CITIES = ["Austin", "Boston", "Denver", "Portland", "Tucson", "Lyon", "Osaka", "Lima"]


class Hashing:
    """A bag of words."""

    def encode(self, texts):
        """A row for each."""
        rows = np.zeros((len(texts), 384), np.float32)
        for row, text in zip(rows, texts, strict=True):
            row[[zlib.crc32(word.encode()) % 384 for word in text.split()]] = 1
        return rows


def write_log(folder, count):
    """Observations as JSON Lines, and their scores as CSV."""
    chance = random.Random(0)
    with open(folder / "observations.jsonl", "w") as log, open(folder / "scores.csv", "w") as marks:
        marks.write("id,trace_id,name,value,data_type\n")
        for n in range(count):
            city = chance.choice(CITIES)
            asked = f"Which orders did customer {n} have sent to {city}?"
            turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": asked}]
            call = {"name": TOOL["name"], "arguments": json.dumps({"customer": n, "city": city})}
            said = {"role": "assistant", "tool_calls": [{"id": f"c{n}", "function": call}]}
            row = {"id": f"g{n}", "trace_id": f"t{n}", "type": "GENERATION"}
            row["start_time"] = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(1.77e9 + 60 * n))
            row["input"] = json.dumps({"messages": turns, "tools": [TOOL]})
            log.write(json.dumps(row | {"output": json.dumps(said)}) + "\n")
            if n % 10 < 8:
                marks.write(f"s{n},t{n},correct,{int(n % 10 < 7)},BOOLEAN\n")


def main():
    """Print one line of JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=100_000)
    parser.add_argument("--encoder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (log := Path(name, "log")).mkdir()
        write_log(log, args.rows)
        encoder = Hashing() if args.encoder == "hashing" else args.encoder
        began = time.monotonic()
        with Memory(Path(name, "armrag.db"), encoder=encoder) as memory:
            found = asdict(import_log(memory, log))
        found |= {
            "encoder": args.encoder or "default",
            "log_mb": round(sum(file.stat().st_size for file in log.iterdir()) / 1e6),
            "seconds": round(time.monotonic() - began),
            "peak_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6),
        }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
