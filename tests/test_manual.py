"""The manual's examples parse, the README's run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
from pathlib import Path

import httpx
import pytest
import reference
from conftest import ROOT
from scripted import add_up, hints_in, sums

from armrag import ProblemFile

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(script):
    """The words after `armrag`, in each line that runs it."""
    script = script.replace("\\\n", " ")
    for name, value in re.findall(r'^(\w+)="(.*)"$', script, re.M):
        script = script.replace(f"${name}", value)
    for line in re.findall(r"^armrag (.*)", script, re.M):
        yield shlex.split(line.partition(" >")[0], comments=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_hold(page):
    for words in commands("".join(blocks(page, "sh"))):
        reference.parsed(words)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def test_the_command_reference_is_current():
    assert reference.FILE.read_text("utf-8") == reference.page(), "Run: python tests/reference.py"


def test_the_readmes_commands_run(cli, server, shop):
    for ours, theirs in (("learn.csv", "past.csv"), ("test.csv", "new.csv")):
        shutil.copy(ROOT / "examples/shop" / ours, theirs)
    os.mkdir("handbook")
    Path("handbook/returns.md").write_text("# Returns\nThe return period is 30 days.")
    known = {problem.question: problem.answer for problem in ProblemFile("past.csv").read()}
    server.script = lambda body: known.get(body["messages"][-1]["content"], "30 days [1].")

    (script,) = (block for block in blocks(PAGES[0], "sh") if "past.csv" in block)
    ran = [cli(*words) for words in commands(script)]
    assert [each.status for each in ran] == [0] * 5
    assert "Solved 32 of 32" in ran[0].out and Path("report.html").exists()
    assert "30 days [1]" in ran[-1].out and "returns.md" in ran[-1].out


def test_the_readmes_feedback_makes_a_hint(server, serve):
    (script,) = (block for block in blocks(PAGES[0], "sh") if "armrag serve" in block)
    ((_, *flags),), (path, body) = (
        commands(script),
        re.search(r"8100(\S+) -d '(.*)'", script).groups(),
    )
    server.script = lambda body: add_up(body["messages"])
    proxy = serve(*flags)
    body = body.replace("chatcmpl-armrag…", proxy.chat("What is 2 plus 3?").id)
    as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
    httpx.post(proxy.url + path, content=body, headers=as_curl_sends).raise_for_status()
    for _ in range(8):  # a tenth are held out
        proxy.chat("What is 2 plus 4?")
    assert any(hints_in(body["messages"]) for body in server.bodies)


def test_the_guides_python_runs(server, jsonl, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script = lambda body: add_up(body["messages"])
    jsonl("problems.jsonl", sums(5)), jsonl("held-out.jsonl", sums(5, 5))
    exec(blocks(ROOT / "docs/guide.md", "python")[0], {})
    assert "The answer is 95." in capsys.readouterr().out
