"""The commands and their arguments. This imports nothing heavy, so that --help is quick."""

from argparse import ArgumentParser, BooleanOptionalAction, HelpFormatter
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from armrag import __version__
from armrag.cli import options
from armrag.cli.examples import EXAMPLES
from armrag.cli.options import number
from armrag.core.passwords import without_passwords

_FILE = "JSON Lines, JSON, CSV, TSV or xlsx"


def build_parser() -> ArgumentParser:
    """Each command's `handler` names the module and the function that run it."""
    parser = _Parser(
        prog="armrag",
        description="A memory that makes a frozen language model better with use.",
        epilog="Options follow the command, or stand in armrag.toml. See armrag COMMAND --help.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"armrag {__version__}")
    parser.set_defaults(handler=None)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    command = partial(_command, commands)
    solving = (
        options.owner,
        options.task,
        options.model,
        options.retrieval,
        options.hopping,
        options.rows,
    )

    purpose = "attempt problems, verify the replies, and store the right ones"
    add = command("learn", "solving.learn", purpose, *solving, options.learning, options.ray)
    add("file", metavar="FILE", help=f"questions and answers, as {_FILE}")

    add = command(
        "add",
        "upkeep.add",
        "store files and folders as passages",
        options.owner,
        options.vectors,
        options.ray,
    )
    add("paths", nargs="+", metavar="PATH", help=f"text, Markdown, HTML, PDF, DOCX, {_FILE}")
    add("--sync", action="store_true", help="also erase files that are no longer in these folders")
    add("--encoding", metavar="NAME", help="the text files' encoding, if it is guessed wrongly")

    purpose = "answer from the memory's passages and rationales"
    add = command("ask", "solving.ask", purpose, *solving, options.decoding)
    add("text", nargs="?", metavar="TEXT", help="the question")
    add("--from", dest="file", metavar="FILE", help="a file of questions")
    add("--claim", action="store_true", help="say whether the passages support or refute the text")
    add("--show-prompt", action="store_true", help="show exactly what the model was sent")
    add("--samples", type=number(int, 1, 1000), default=5, metavar="N", help="votes (default: 5)")

    purpose = "measure whether the memory helps, on the same questions in every arm"
    add = command(
        "eval",
        "solving.evaluate",
        purpose,
        *solving,
        options.decoding,
        options.learning,
        options.ray,
    )
    add("file", metavar="FILE", help=f"test questions and answers, as {_FILE}")
    add(
        "--compare",
        default="none,random,dense",
        metavar="ARM,...",
        help="of none, random, copy, self-consistency, or any --retriever (default: %(default)s)",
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

    purpose = "choose the retriever, k and floor on held-out problems, and save them"
    add = command("tune", "solving.tune", purpose, options.task, options.model, options.rows)
    add("file", nargs="?", metavar="FILE", help="problems, if not those that were learnt from")
    add("--questions", type=number(int, 10), default=100, metavar="N", help="default: 100")
    add("--dry-run", action="store_true", help="report, and change no setting")

    purpose = "show the entries nearest to a text"
    add = command(
        "search",
        "upkeep.search",
        purpose,
        options.owner,
        options.retrieval,
        options.hopping,
        options.model,
        options.rows,
    )
    add("text", nargs="?", metavar="TEXT", help="the query")
    add("--from", dest="file", metavar="FILE", help="a file of questions")
    add("--kind", choices=["rationale", "passage"], help="only entries of this kind")

    purpose = "store trusted worked examples, or an export"
    add = command(
        "import",
        "upkeep.import_",
        purpose,
        options.owner,
        options.task,
        options.rows,
        options.vectors,
    )
    add("file", metavar="FILE", help=f"questions, answers and perhaps rationales, as {_FILE}")

    add = command(
        "export",
        "upkeep.export",
        "write every entry, or one collection's, as JSON Lines",
        options.owner,
    )
    add(
        "--format",
        choices=["entries", "chat"],
        default="entries",
        help="chat: one collection's rationales, as messages for a fine-tuning service",
    )

    add = command("forget", "upkeep.forget", "erase entries, leaving no trace in the files")
    add("ids", nargs="*", metavar="ID", help="as search and ask show them")
    add("--source", metavar="PATH", help="every entry that came from this file or folder")
    add("--replies", action="store_true", help="every reply that awaits feedback or a rerun")
    add("--owner", metavar="NAME", help="alone: all that is this owner's; else: only theirs")
    add("--all", action="store_true", help="the whole of the collection that --collection names")

    command(
        "stats",
        "upkeep.stats",
        "count a collection's entries, and its groups' solve rates",
        options.owner,
    )

    purpose = "check each row's output against its answer"
    add = command("grade", "upkeep.grade", purpose, options.verifier, options.rows)
    add("file", metavar="FILE", help=f"outputs and answers, as {_FILE}")
    add("--output-field", metavar="NAME", help="the field that holds the output")

    purpose = "check stored rationales again, and retire those that now fail"
    add = command("verify", "upkeep.verify", purpose, options.verifier)
    add("--restore", action="store_true", help="also bring back retired ones that pass")
    add("--dry-run", action="store_true", help="report, and change nothing")
    add(
        "--rename",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="mend the queries for a renamed TABLE or TABLE.COLUMN; may be repeated",
    )

    command("reencode", "upkeep.reencode", "change a collection's encoder to --encoder")
    _care(command)
    _live(command)
    _train(_family(commands, "train", "fit a retriever, a condenser or a language model"))
    _generate(_family(commands, "generate", "write practice problems as JSON Lines"))
    _reproduce(_family(commands, "reproduce", "run a paper's protocol"))
    purpose = "let this folder's armrag.toml, as it is now, run code and name servers"
    add = _bare(commands, "allow", "settings.allow", purpose).add_argument
    add("--revoke", action="store_true", help="take that back")
    add("--json", action="store_true", help="write JSON Lines, and nothing else")
    purpose = "write a script that completes commands and options in your shell"
    add = _bare(commands, "completion", "completion.completion", purpose).add_argument
    add("shell", choices=["bash", "zsh", "fish", "powershell"])
    return parser


def _care(command: Callable[..., Callable[..., object]]) -> None:
    purpose = "check the memory, its index, the encoder and the model, and say how to mend each"
    add = command("doctor", "care.doctor", purpose, options.model)
    add("--mend", action="store_true", help="first rebuild any index that needs it")

    add = command(
        "backup", "care.backup", "copy the whole memory to a file, even while it is in use"
    )
    add("file", metavar="FILE", help="a new file, which will be a memory in itself")

    purpose = "copy every collection, or one, to another file or PostgreSQL database"
    add = command("transfer", "care.transfer", purpose)
    add("target", metavar="TARGET", help="a path or postgresql://...; --memory is the source")


def _live(command: Callable[..., Callable[..., object]]) -> None:
    purpose = "run an OpenAI-compatible proxy that learns from feedback, and a web page"
    groups = (options.task, options.model, options.retrieval, options.keeping, options.listening)
    add = command("serve", "live.serve", purpose, *groups)
    add(
        "--holdout",
        type=number(float, 0, 1),
        default=0.0,
        metavar="SHARE",
        help="answer this share of requests without the memory, to measure the gain",
    )
    add("--seed", type=number(int, 0), metavar="N", help="for the holdout's draws")
    add("--share", action="store_true", help="give everyone what any owner's feedback teaches")

    purpose = "serve the memory to an agent by MCP, on standard input and output"
    add = command(
        "mcp",
        "live.mcp",
        purpose,
        options.owner,
        options.verifier,
        options.retrieval,
        options.keeping,
    )
    add(
        "--trust",
        action="store_true",
        help="let the agent store, judge and erase, and not only propose",
    )

    purpose = "list the replies that await feedback, or judge one"
    add = command("feedback", "live.feedback", purpose, options.owner, options.verifier)
    add("id", nargs="?", metavar="ID", help="the reply's")
    add("--correct", action="store_true", help="approve it")
    add("--wrong", action="store_true", help="reject it")
    add("--correction", metavar="TEXT", help="the right reply")
    add("--expected", metavar="ANSWER", help="the right answer, for the verifier to judge")
    add("--share", action="store_true", help="give everyone what an owner's reply teaches")
    add("--doubted", action="store_true", help="list the entries that are in doubt instead")
    add("--limit", type=number(int, 1), default=50, metavar="N", help="most to list (default: 50)")

    add = command(
        "restore", "live.restore", "bring back retired entries, or keep doubted ones", options.owner
    )
    add("ids", nargs="+", metavar="ID", help="as export and the web page show them")

    add = command("share", "live.share", "make owners' entries everyone's")
    add("ids", nargs="+", metavar="ID", help="as export and the web page show them")


def _train(methods: Any) -> None:
    purpose = "learn from the rationales to foresee how a question will be solved"
    add = _command(methods, "structure", "upkeep.train_structure", purpose)
    add("--shapes", metavar="python:module:function", help="your own reading of a solution")

    purpose = "fit a query and a passage encoder, with in-batch and hard negatives"
    add = _command(
        methods, "dpr", "studies.train_dpr", purpose, options.rows, options.training, options.prior
    )
    add("file", metavar="FILE", help="questions with their passages, or with answers to look for")
    add(
        "--hard-negatives",
        type=number(int, 0, 100),
        default=1,
        metavar="N",
        help="for each question; BM25 finds those that the file lacks (default: 1)",
    )
    add(
        "--split",
        type=number(float, 0, 1),
        metavar="SHARE",
        help="hold out this share of the titles, and report recall@5 before and after",
    )

    purpose = "fit the query encoder and a generator jointly, or only a retriever of rationales"
    add = _command(
        methods, "rag", "studies.train_rag", purpose, options.rows, options.training, options.prior
    )
    add("file", metavar="FILE", help=f"questions and answers, as {_FILE}")
    add("--model", help="the generator, local:ID_OR_FOLDER")
    add("--instructions", metavar="FILE", help="the system prompt, if not the collection's")
    add("-k", type=number(int, 1), default=5, metavar="N", help="entries to sum over (default: 5)")
    add("--decode", choices=["sequence", "token"], default="sequence", help="default: sequence")
    add("--freeze", choices=["retriever", "generator"], help="train only the other")
    add(
        "--generator-rate",
        type=number(float, 0, 1),
        default=1e-4,
        metavar="RATE",
        help="the generator's peak learning rate (default: 1e-4)",
    )

    purpose = "fit a cross-encoder to pick supporting facts, for --hops"
    add = _command(
        methods, "condenser", "studies.train_condenser", purpose, options.sampling, options.training
    )
    add("file", metavar="FILE", help="questions with context and supporting_facts, as in HotpotQA")
    add("--condenser", metavar="ID", help="the one to start from, if not ms-marco-MiniLM-L6-v2")

    purpose = "fine-tune a local model on its own verified reasoning, round after round"
    groups = (options.task, options.model, options.rows, options.training)
    add = _command(methods, "star", "studies.train_star", purpose, *groups)
    add("file", metavar="FILE", help=f"questions and answers, as {_FILE}")
    for option, least, usual, what in (
        ("--rounds", 1, 5, "most rounds"),
        ("--attempts", 1, 1, "tries at a problem in each round"),
        ("--examples", 0, 3, "of the file's solutions to start from, if the collection is empty"),
        ("-k", 0, 3, "hints for the model before it is trained"),
        ("--rank", 1, 16, "of the LoRA matrices"),
    ):
        add(option, type=number(int, least), default=usual, metavar="N", help=f"{what} ({usual})")
    add("--split", type=number(float, 0, 1), default=0.2, metavar="SHARE", help="to hold out (0.2)")
    add(
        "--rationalize",
        action=BooleanOptionalAction,
        default=True,
        help="retry each failure with its answer as a hint",
    )


def _generate(kinds: Any) -> None:
    purpose = "sums of two numbers, each with a scratchpad"
    add = _bare(kinds, "addition", "studies.generate_addition", purpose).add_argument
    add("--count", type=number(int, 1, 10**6), default=500, metavar="N", help="default: 500")
    add(
        "--digits",
        type=number(int, 1, 100),
        nargs="+",
        default=[3, 4],
        metavar="N",
        help="the numbers' lengths (default: 3 4)",
    )
    add("--seed", type=number(int, 0), default=0, metavar="N", help="default: 0")
    add("--json", action="store_true", help="it always is")


def _reproduce(papers: Any) -> None:
    purpose = "the seven experiments of Melz 2023, with the controls that they lack"
    add = _command(
        papers, "arm-rag", "papers.reproduce_arm_rag", purpose, options.model, options.task
    )
    add("--data", required=True, metavar="PATH", help="GSM8K's folder, or any problem file")
    for option, usual, what in (
        ("--learn", 5000, "problems to learn from"),
        ("--test", 2473, "problems to test on"),
        ("--samples", 100, "tries at the single problem"),
        ("--attempts", 5, "tries at each learning problem"),
        ("-k", 5, "hints in a prompt"),
    ):
        add(option, type=number(int, 1), default=usual, metavar="N", help=f"{what} ({usual})")
    add("--experiments", default="1,2,3,4,5,6,7", metavar="N,...", help="default: all seven")
    add(
        "--index",
        choices=["question", "rationale", "both"],
        default="both",
        help="search the question alone, the question with its rationale, or each in turn (both)",
    )
    add(
        "--compare",
        default="random,self-consistency,structure",
        metavar="ARM,...",
        help="more arms on the test problems; also dense, obfuscated (default: %(default)s)",
    )
    add("--temperature", type=number(float, 0, 2), default=1.0, metavar="T", help="default: 1")
    add("--seed", type=number(int, 0), default=0, metavar="N", help="default: 0")
    add("--dry-run", action="store_true", help="only state the calls and tokens that it needs")
    add("--out", default="arm-rag-results", metavar="FOLDER", help="for the report")

    purpose = "the four tasks of Lewis et al. 2020, with each way of using the passages"
    groups = (options.model, options.ranking, options.marginal, options.sampling)
    add = _command(papers, "rag", "papers.reproduce_rag", purpose, *groups)
    add("--data", metavar="FOLDER", help="public data, laid out as docs/rag.md says")
    add(
        "--sets",
        metavar="NAME[=FILE],...",
        help="of nq, triviaqa, webquestions, curatedtrec, clapnq, msmarco, squad, jeopardy, "
        "scifact, fm2, fever, fever-2way, nq-oracle (default: the eight in --data)",
    )
    add("--corpus", nargs="+", default=[], metavar="PATH", help="files to retrieve from instead")
    add("-k", default="1,2,3,4,5,6,7,8,9,10", metavar="N,...", help="default: 1 to 10")
    add(
        "--compare",
        default="none,top,concat,sequence,token",
        metavar="ARM,...",
        help="ways of using the passages (default: %(default)s)",
    )
    add("--out", default="rag-results", metavar="FOLDER", help="for the table, plots and replies")


def _family(commands: Any, name: str, purpose: str) -> Any:
    parser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    return parser.add_subparsers(metavar="WHAT", required=True)


def _command(
    commands: Any, name: str, handler: str, purpose: str, *groups: Callable[[ArgumentParser], None]
) -> Callable[..., object]:
    sub = _bare(commands, name, handler, purpose)
    sub.add_argument("--json", action="store_true", help="write JSON Lines, and nothing else")
    for group in (options.memory, *groups):
        group(sub)
    return sub.add_argument


def _bare(commands: Any, name: str, handler: str, purpose: str) -> ArgumentParser:
    sub: ArgumentParser = commands.add_parser(
        name, help=purpose, description=purpose, allow_abbrev=False, formatter_class=_Help
    )
    sub.epilog = f"example:\n  {sub.prog} {EXAMPLES[sub.prog.removeprefix('armrag ')]}"
    sub.set_defaults(handler=handler.split("."))
    sub.add_argument("--no-settings", action="store_true", help="ignore armrag.toml")
    return sub


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(f"{without_passwords(message)}. See --help.")


class _Help(HelpFormatter):
    """A usage of one line, since the options follow it, and an example that can be copied."""

    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: Any = None) -> None:
        needed = [action for action in actions if action.required or not action.option_strings]
        self._prog += " [OPTIONS]"
        super().add_usage(usage, needed, groups, prefix)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        return text if "\n" in text else super()._fill_text(text, width, indent)
