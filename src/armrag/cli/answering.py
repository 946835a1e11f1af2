"""`ask`, and how it shows an answer."""

from functools import partial
from types import SimpleNamespace

from armrag.cli import inputs, output
from armrag.cli.commands import command
from armrag.cli.flags import argument, flag, option, whole
from armrag.cli.options import DECODING, FALLBACK, SOLVING
from armrag.cli.output import counted, note, say, say_json, say_table
from armrag.core.answers import UNSURE, Answer
from armrag.core.entries import Passage
from armrag.core.errors import ModelError, RequestRefusedError

_ROWS_SHOWN, _WIDEST_CELL = 50, 60
_WRITERS = {"repair": "the model, at its second try", "fallback": "the fallback model"}


@command(
    "ask", '"What was the revenue in May?" --model openai:gpt-4o-mini', SOLVING, FALLBACK, DECODING
)
@argument("text", "[TEXT]", "the question")
@option("--from file", "FILE", "a file of questions")
@flag("--run", "also run the query, read-only, and show its rows")
@flag("--claim", "say whether the passages support or refute the text")
@flag("--show-prompt", "show exactly what the model was sent")
@whole("--samples", "votes", 1, 1000, default=5)
def ask(args: SimpleNamespace) -> None:
    """Answer by reusing a verified solution, or with a model and hints, or abstain."""
    from armrag.core.parallel import in_order

    questions = inputs.questions(args)
    streamed = args.text is not None and not args.json
    refused: list[str] = []

    def answer_one(question: str) -> Answer:
        try:
            return solver.ask(
                question,
                run=args.run,
                claim=args.claim,
                decode=args.decode,
                beams=args.beams,
                samples=args.samples,
                seed=args.seed,
                on_text=partial(say, end="") if streamed else None,
            )
        except RequestRefusedError as error:
            if args.file is None:
                raise
            refused.append(question)
            notes = (str(error),)
            return Answer(question, "", None, (), (), found=False, notes=notes, stage="abstain")

    with inputs.solver(args, only_reads=True) as solver:
        for answer in in_order(answer_one, questions, solver.model.concurrency):
            if args.json:
                say_json(answer.to_json(with_prompt=args.show_prompt))
            elif answer.question in refused and not answer.prompt:
                say(f"Question: {answer.question}\nNo answer. {' '.join(answer.notes)}\n")
            else:
                say("" if streamed else f"Question: {answer.question}\n{answer.text}")
                _say_evidence(answer, args.show_prompt)
                if not streamed:
                    say()
    if refused:
        count = f"The server refused {len(refused)} of {counted(len(questions), 'question')}."
        if len(refused) == len(questions):
            raise ModelError(f"{count} Each one's line gives the reason.")
        note(f"Warning: {count}")


def _say_evidence(answer: Answer, show_prompt: bool) -> None:
    if answer.columns is not None:
        _say_rows(answer)
    if answer.stage == "abstain" and answer.notes and answer.text == UNSURE:
        _say_abstention(answer)
    elif answer.prompt or answer.sources:
        _say_sources(answer)
    else:
        say("\nNo passage is near enough to the question. A lower --floor lets more in.")
    if show_prompt and answer.prompt:
        say("\nPrompt:")
        for message in answer.prompt:
            say(f"--- {message['role']}\n{message['content']}")


def _say_rows(answer: Answer) -> None:
    rows = answer.rows or ()
    say()
    say_table([[*map(_cell, row)] for row in (answer.columns or (), *rows[:_ROWS_SHOWN])])
    shown = f", of which --json gives those after the first {_ROWS_SHOWN}" * (
        len(rows) > _ROWS_SHOWN
    )
    say(f"({counted(len(rows), 'row')}{shown})")


def _cell(value: object) -> str:
    text = "NULL" if value is None else " ".join(str(value).split())
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 1]}…"


def _say_abstention(answer: Answer) -> None:
    say(" ".join(answer.notes))
    if answer.sources and isinstance(answer.sources[0].entry, Passage):
        say("\nThe nearest passages:")
        output.say_hits(answer.sources)
        return
    if answer.sources:
        say("\nThe nearest solved questions:")
    for hit in answer.sources:
        say(f"- {output.caption(hit.entry)} (id {hit.entry.id})")


def _say_sources(answer: Answer) -> None:
    if answer.chain:
        say()
        output.say_chain(answer.chain)
    if answer.stage == "reuse":
        sure = answer.confidence if answer.confidence == 1 else min(answer.confidence or 0, 0.99)
        say(f"\nReused with no model, with confidence {sure:.2f}.")
        for each in answer.values:
            say(f"Value: {each.value}" + f" (for “{each.said}”)" * (each.said != each.value))
    elif answer.stage in _WRITERS:
        say(f"\nWritten by {_WRITERS[answer.stage]}.")
    elif answer.confidence is not None:
        say(f"\nFrom the documents, with confidence {min(answer.confidence, 0.99):.2f}.")
    if answer.id:
        say(f"If it is right, store it with: armrag feedback {answer.id} --correct")
    if answer.quotes:
        say("\nCited:")
    for quote in answer.quotes:
        say(f"[{quote.number}] “{' '.join(quote.text.split())}”\n    ({quote.place})")
    say("\nSources:" if answer.sources else "\nSources: none. The model answered without hints.")
    output.say_hits(answer.sources)
    if seen := [token for token in answer.tokens if token.text]:
        say("\nEach source's share of each token:")
        header = ["token", *(f"[{number}]" for number in range(1, len(seen[0].posterior) + 1))]
        say_table([header, *([repr(t.text), *map("{:.2f}".format, t.posterior)] for t in seen)])
    for text in answer.notes:
        say(f"Note: {text}")
