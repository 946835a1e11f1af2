"""`choice`: the reply picks the right option of a multiple-choice question."""

import re
import unicodedata

from armrag.core.records import Problem, Verdict, alternatives
from armrag.tasks.base import Task
from armrag.tasks.exact import normalise
from armrag.tasks.picks import corrected, is_rejected, picked
from armrag.tasks.spans import marked_answers

_OPTION = re.compile(r"(?:^[ \t]*\(?|(?<=\s)\(?)([A-Z]|(?<=\()[a-z]|^[a-z])[).:][ \t]+", re.M)
_DECORATION = re.compile(r"\\text\w*|\\[()]|[*_`$\"{}]|'(?=[A-Z]')|(?<='[A-Z])'")
_LEADING = re.compile(
    r"(?i:(?:option|choice|letter) )?"
    r"(?:[(\[]([A-Za-z])[)\]]|([A-Za-z])(?=[.):,](?!\w)|$)"
    r"|([B-HJ-Z]|A(?= (?:[-(]|because|since|as|is|or|rather|instead)))\b)"
)
_ENDORSED = re.compile(r"\b([A-Z])\)? is (?:the )?(?:right|correct|best)\b")
_LEAD_IN = re.compile(
    r"\A(?:I (?:think|believe) )?(?:it(?: is|'s| must be)|I(?: would|'d)? (?:choose|pick|say)) ",
    re.I,
)
_REASON = re.compile(r",? (?:since|because|as|which) |\. ", re.IGNORECASE)
_ANOTHER = re.compile(
    r"[.)]? ?(?:,|/|&|,? ?\b(?:or|and)\b(?: maybe| perhaps| possibly)?) ?(?:option )?\(?[A-HJ-Z]\b"
)


class ChoiceTask(Task):
    """Reads an option's letter or its text. A reply that picks two is wrong."""

    name = "choice"
    guidance = 'Think briefly. End with "The answer is" and the letter of the right option.'

    def bare_reply(self, problem: Problem) -> str:
        """The answer, in the form that the guidance asks for."""
        return f"The answer is {super().bare_reply(problem)}."

    def _extract(self, text: str) -> str | None:
        marked = marked_answers(text)
        span = _DECORATION.sub("", _narrow(marked[0] if marked else text)).strip()
        last_line = span.rpartition("\n")[2].strip()
        if alone := re.fullmatch(r"\(?([A-Z])[).]?", last_line):
            return alone[1]
        if second_thought := corrected(span):
            return second_thought
        if not marked and len(endorsed := set(_ENDORSED.findall(span))) == 1:
            return str(endorsed.pop())
        if leading := _LEADING.match(span):
            listed = not marked and len(_options(re.split(r"\n\s*Explanation", span)[0])) > 1
            if listed or _ANOTHER.match(span, leading.end()) or is_rejected(span, leading.end()):
                return picked(span, needs_cue=True) or span
            return "".join(filter(None, leading.groups())).upper()
        return picked(span, needs_cue=False) or span

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        if not (wanted := self._references(problem)):
            return Verdict(None, extracted, self._audit(problem).reason)
        letter = _letter(extracted, problem.question)
        return Verdict(letter in wanted, letter or extracted)

    def _audit(self, problem: Problem) -> Verdict:
        options = _options(problem.question)
        for text in alternatives(problem.answer):
            if _letter(text, problem.question) != options.get(
                normalise(text), _letter(text, problem.question)
            ):
                return Verdict(None, reason=f"{text!r} is one option's letter and another's text")
        if self._references(problem):
            return Verdict(True)
        reason = f"the answer {problem.answer!r:.60} is neither an option's letter nor its text"
        return Verdict(False, reason=reason)

    def _references(self, problem: Problem) -> set[str]:
        letters = (
            _letter(text, problem.question) or _letter(self._extract(text) or "", problem.question)
            for text in alternatives(problem.answer)
        )
        return set(filter(None, letters))


def _letter(answer: str, question: str) -> str | None:
    if re.fullmatch("[A-Za-z]", answer):
        return answer.upper()
    options = _options(question)
    stated = _LEAD_IN.sub("", _REASON.split(answer)[0])
    others = normalise(answer.removeprefix(_REASON.split(answer)[0])).split()
    is_doubted = not {"but", "or", "wait", "actually", "wrong"}.isdisjoint(others)
    return options.get(normalise(answer)) or (
        None if is_doubted else options.get(normalise(stated))
    )


def _narrow(text: str) -> str:
    """With full-width letters and brackets as plain ones."""
    return re.sub("[\uff01-\uff5e]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)


def _options(question: str) -> dict[str, str]:
    """Each option's normalised text, and its letter."""
    _, *parts = _OPTION.split(question)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {normalise(text.partition("\n")[0]): letter.upper() for letter, text in pairs}
