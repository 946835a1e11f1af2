"""Split a script or a log into SQL statements, and tell a statement from a sentence."""

import re
from collections.abc import Iterator

_COMMENT = r"--[^\n]*+|/\*.*?(?:\*/|\Z)|^\#[^\n]*+"
_QUOTED = r"""'[^']*+'|"[^"]*+"|`[^`]*+`|(?<![\w$])\$(?P<tag>[A-Za-z_]*)\$.*?\$(?P=tag)\$"""
_PART = re.compile(rf"(?P<comment>{_COMMENT})|{_QUOTED}|\w++|\S|\n", re.DOTALL | re.MULTILINE)
_COMMENTS = re.compile(_COMMENT, re.DOTALL | re.MULTILINE)
_VERBS = (
    "SELECT WITH INSERT UPDATE DELETE MERGE CREATE ALTER DROP TRUNCATE GRANT REVOKE BEGIN START "
    "COMMIT ROLLBACK SAVEPOINT RELEASE SET SHOW USE EXPLAIN ANALYZE VACUUM PRAGMA COPY CALL "
    "DEALLOCATE DISCARD"
)
_VERB = re.compile(rf"[\s(]*+({_VERBS.replace(' ', '|')})\b", re.IGNORECASE)
_IS_PLAINLY_SQL = re.compile(
    r"[*=;]|\w\(|\A\w+\Z|\Aselect \d|\Aselect\b.*\bfrom\b|\Awith \w+ as\b"
    r"|\A(?:insert into|delete from|(?:create|drop|alter) table)\b",
    re.IGNORECASE | re.DOTALL,
)
_IS_WORDED = re.compile(r"\b(?:the|me|every|whose|which|that|who)\b|\A.{0,999}[a-z][.?]\Z")
_SENTENCE = re.compile(
    r"(?!(?i:from|where|and|or|on|join|left|right|inner|group|order|having|limit|union|case|when)\b)"
    r"(?:[A-Z][a-z]*|how|what|which|who|list|show)(?: [^\s=()]+){2,}|.*[^\W\d][?\uff1f]"
)
_LOGGED = re.compile(
    r"^[^\n]{0,200}?(?:\bLOG: +(?:duration: [\d.]+ ms +)?(?:statement|execute [^:\n]*): "
    r"|\d (?:Query|Execute)\t)(.*(?:\n\t(?!\t).*)*)",
    re.MULTILINE,
)
_SPREAD = re.compile(r"(?im)^[ \t]*select\b.*(?:\n.*){0,50}?\n[ \t]*from\b.*")
_LEADS_ON = {"UNION", "ALL", "EXCEPT", "INTERSECT", "AS", "EXPLAIN", "ANALYZE"}
_AWAITED = {
    "WITH": {"SELECT", "INSERT", "UPDATE", "DELETE"},
    "INSERT": {"SELECT", "VALUES"},
    "UPDATE": {"SET"},
}


def is_statement(text: str) -> bool:
    """Whether it opens as SQL does. "Select the orders from May" does not."""
    if not (verb := _VERB.match(text := _COMMENTS.sub(" ", text).strip())):
        return False
    words = re.sub(r"'[^']*'", "''", text[:1000])
    is_plain = _IS_PLAINLY_SQL.search(words) or "_" in words
    return bool(verb[1].isupper() or (is_plain and not _IS_WORDED.search(words)))


def is_sentence(line: str) -> bool:
    """Whether a line is worded as a question or a request, and so is no part of a statement."""
    return bool(_SENTENCE.fullmatch(line.rstrip())) and not is_statement(line)


def with_whole_selects(text: str) -> str:
    """For telling what a file holds: each SELECT on one line with its FROM. Lines keep numbers."""
    return _SPREAD.sub(lambda found: " ".join(found[0].split()) + "\n" * found[0].count("\n"), text)


def without_comments(text: str) -> str:
    """For telling what a file holds. It takes no heed of quotation marks."""
    return _COMMENTS.sub(lambda comment: "\n" * comment[0].count("\n"), text)


def logged(text: str) -> list[str]:
    """The statements in PostgreSQL's log or MySQL's general log, if it is one."""
    return _LOGGED.findall(text)


def statements(text: str) -> list[str]:
    """Each ends at a semicolon, or where a line opens another."""
    lines = [line for line in text.splitlines() if without_comments(line).strip()]
    is_log = all(is_statement(line) and not line[0].isspace() for line in lines)
    if is_log and not any(line.rstrip().endswith(";") for line in lines):
        return lines  # so a line that was cut short spoils no other
    return [*filter(None, map(str.strip, _split(text)))]


def _split(text: str) -> Iterator[str]:
    start, depth, last, awaited = 0, 0, "", set[str]()
    for part in _PART.finditer(text):
        if part["comment"] or (word := part[0].upper()) == "\n":
            continue
        opens_line = text[part.start() - 1 : part.start()] == "\n" and word in _VERBS.split()
        if last and opens_line and not (depth or awaited or last in _LEADS_ON):
            yield text[start : part.start()]
            last = ""
        if not last:
            start, depth, awaited = part.start(), 0, _AWAITED.get(word, set())
        elif not depth and word in awaited:
            awaited = _AWAITED.get(word, set())
        depth, last = max(0, depth + (word == "(") - (word == ")")), word
        if word == ";":
            yield text[start : part.start()]
            last = ""
    if last:
        yield text[start:]
