"""The commands and their arguments. This imports nothing heavy, so that --help is quick."""

from argparse import ArgumentParser
from collections.abc import Callable

from armrag import __version__
from armrag.cli import options
from armrag.cli.options import number

_FILE = "JSON Lines, JSON, CSV, TSV or xlsx"


def build_parser() -> ArgumentParser:
    """Each command's `handler` names the module and the function that run it."""
    parser = ArgumentParser(
        prog="armrag",
        description="A memory that makes a frozen language model better with use.",
        epilog="Options follow the command. See armrag COMMAND --help.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"armrag {__version__}")
    parser.set_defaults(handler=None)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(
        name: str, handler: str, purpose: str, *groups: Callable[[ArgumentParser], None]
    ) -> Callable[..., object]:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        sub.set_defaults(handler=handler.split("."))
        sub.add_argument("--json", action="store_true", help="write JSON Lines, and nothing else")
        for group in (options.memory, *groups):
            group(sub)
        return sub.add_argument

    solving = (options.task, options.model, options.retrieval, options.rows)

    purpose = "attempt problems, verify the replies, and store the right ones"
    add = command("learn", "solving.learn", purpose, *solving, options.learning)
    add("file", metavar="FILE", help=f"questions and answers, as {_FILE}")

    add = command("ask", "solving.ask", "answer with hints from the memory", *solving)
    add("text", nargs="?", metavar="TEXT", help="the question")
    add("--from", dest="file", metavar="FILE", help="a file of questions")
    add("--show-prompt", action="store_true", help="show exactly what the model was sent")
    add(
        "--decode",
        choices=["concat", "vote"],
        default="concat",
        help="one reply (the default), or the commonest answer of several",
    )
    add("--samples", type=number(int, 1, 1000), default=5, metavar="N", help="votes (default: 5)")

    purpose = "measure whether the memory helps, on the same questions in every arm"
    add = command("eval", "solving.evaluate", purpose, *solving, options.learning)
    add("file", metavar="FILE", help=f"test questions and answers, as {_FILE}")
    add(
        "--compare",
        default="none,random,dense",
        metavar="ARM,...",
        help="of none, random, copy, self-consistency, dense, bm25, hybrid (default: %(default)s)",
    )
    add(
        "--split",
        type=number(float, 0, 1),
        metavar="SHARE",
        help="test on this share of the file, after learning on the rest",
    )
    add(
        "--samples",
        type=number(int, 1, 1000),
        metavar="N",
        help="votes for self-consistency (default: enough to match the hints' tokens)",
    )
    add("--report", metavar="FILE.html", help="write a page with a plot and every reply")
    add("--records", metavar="FILE.jsonl", help="write each question's outcome in each arm")
    add("--fresh", action="store_true", help="call the model even where a reply is saved")

    purpose = "show the entries nearest to a text"
    add = command("search", "upkeep.search", purpose, options.retrieval, options.rows)
    add("text", nargs="?", metavar="TEXT", help="the query")
    add("--from", dest="file", metavar="FILE", help="a file of questions")
    add("--kind", choices=["rationale", "passage"], help="only entries of this kind")

    purpose = "store trusted worked examples, or an export"
    add = command("import", "upkeep.import_", purpose, options.task, options.rows)
    add("file", metavar="FILE", help=f"questions, answers and perhaps rationales, as {_FILE}")

    command("export", "upkeep.export", "write every entry, or one collection's, as JSON Lines")

    add = command("forget", "upkeep.forget", "erase entries, leaving no trace in the files")
    add("ids", nargs="*", metavar="ID", help="as search and ask show them")
    add("--source", metavar="PATH", help="every entry that came from this file")

    command("stats", "upkeep.stats", "count a collection's entries")

    purpose = "check each row's output against its answer"
    add = command("grade", "upkeep.grade", purpose, options.verifier, options.rows)
    add("file", metavar="FILE", help=f"outputs and answers, as {_FILE}")

    purpose = "check stored rationales again, and retire those that now fail"
    add = command("verify", "upkeep.verify", purpose, options.verifier)
    add("--restore", action="store_true", help="also bring back retired ones that pass")
    add("--dry-run", action="store_true", help="report, and change nothing")

    command("reencode", "upkeep.reencode", "change a collection's encoder to --encoder")
    return parser
