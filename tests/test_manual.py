"""The examples of this manual, and of the released one, run; and its links lead somewhere.

Commands that need what `manual.ONLY_PARSED` lists are only parsed, by the real command line.
`pytest -rP -k only_parsed` prints them. Installers and benchmarks are not run.
"""

import asyncio
import inspect
import json
import re
import runpy
import shutil
import sqlite3
from contextlib import chdir, closing
from csv import DictReader
from pathlib import Path

import manual
import pytest
import reference
from conftest import ROOT
from scripted import add_up, hints_in, solved, sums

import armrag
from armrag import Entry, Memory, Review, Solver
from armrag.cli import main

FILES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
PAGES = {str(file.relative_to(ROOT)): file.read_text("utf-8") for file in sorted(FILES)}
_, *_RELEASED = re.split(
    r"^## (.*)", (ROOT / "tests/released/manual-0.1.0.txt").read_text("utf-8"), flags=re.M
)
TEXTS = PAGES | {f"0.1.0/{n}": text for n, text in zip(*[iter(_RELEASED)] * 2, strict=True)}
FROM_NOTHING = ("README.md", "guide.md", "learn.md", "python.md")
"""These pages start with no memory. The others take one for granted."""
SHOP = {
    row["question"]: row["sql"]
    for name in ("learn.csv", "test.csv")
    for row in DictReader((ROOT / "examples/shop" / name).read_text().splitlines())
}
RENAMES = "ALTER TABLE orders RENAME total_cents TO amount; ALTER TABLE customers RENAME TO clients"


def having(*languages):
    return [name for name, text in TEXTS.items() if manual.blocks(text, *languages)]


def sessions():
    """A page's commands follow one another, but each in the command reference stands alone."""
    seen = set()
    for name, text in TEXTS.items():
        scripts = tuple(manual.scripts(text))
        is_reference = name.endswith("commands.md")
        for session in [(script,) for script in scripts] if is_reference else [scripts]:
            if session and session not in seen:
                seen.add(session)
                command = f"-{session[0].split()[1]}" if is_reference else ""
                yield pytest.param(name, session, id=name + command)


def scripted_reply(body):
    asked = body["messages"][-1]["content"]
    if "[[ ## answer ## ]]" in asked:  # as DSPy asks
        return "".join(f"[[ ## {field} ## ]]\n68\n\n" for field in ("reasoning", "plan", "answer"))
    if re.search(r"\d+ plus \d+|\$80", asked):
        return add_up(body["messages"])
    return SHOP.get(asked.splitlines()[-1], "30 days [1].")


def run_sql(file, script):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(script)


def write_files():
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(ROOT / "docs/reference", "docs/reference")
    shop = Path("examples/shop/shop.sql").read_text()
    run_sql("shop.db", shop)
    run_sql("new.db", shop + RENAMES)
    learnt, tested = (
        Path("examples/shop", name).read_text().splitlines(keepends=True)
        for name in ("learn.csv", "test.csv")
    )
    replies = [row | {"output": "The answer is 1."} for row in sums(2)]
    texts = {
        "past.csv": "".join(learnt[:7]),
        "judged.csv": Path("examples/shop/judged.csv").read_text(),
        "new.csv": "".join(tested[:5]),
        "held-out.csv": "".join(tested[:5]),
        "examples.csv": "question,answer,solution\nWhat is 1 plus 1?,2,1 + 1 = 2.\n",
        "prices.csv": "product,price\nkettle,34.50\n",
        "problems.jsonl": "\n".join(map(json.dumps, sums(5))),
        "held-out.jsonl": "\n".join(map(json.dumps, sums(5, 5))),
        "replies.jsonl": "\n".join(map(json.dumps, replies)),
        "corpus.jsonl": json.dumps({"title": "The report", "text": "Ada wrote the report."}),
        "armrag.toml": "",
        "conventions.txt": "Prices are in cents.",
        "contract.md": "Your contract ends in May.",
        "handbook/returns.md": "# Returns\nThe return period is 30 days.",
        "handbook/mills.md": "# Quillon Mills\nQuillon Mills was founded by Ada Voss.",
        "rules.py": "def is_valid(reply):\n    return bool(reply)\n",
    }
    Path("handbook").mkdir()
    for name, text in texts.items():
        Path(name).write_text(text)


def fill_memory():
    """With one of each thing that an example names."""
    words = ["import", "examples/shop/learn.csv", "--verifier", "sql:shop.db"]
    assert main([*words, "--memory", "armrag.db"]) == 0
    with Memory() as memory:
        memory.add("handbook")
        memory.remember([Entry(kind="passage", text="Old.", source="handbook/old.pdf")])
        memory.of("ana").remember([solved("How many orders are there?", "SELECT 1 FROM orders")])
        review = Review(memory)
        review.edit(next(memory.entries()).id, next(iter(SHOP.values())) + ";")
        review.submit("Count the orders.", "SELECT 1")
    for collection in ("support", "sums"):
        with Memory(collection=collection) as memory:
            memory.remember(
                solved(f"What is {n} plus 1?", f"{n} + 1 = {n + 1}.") for n in range(32)
            )


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A memory records whole paths, so every test starts from a copy in the same place."""
    home = tmp_path_factory.mktemp("manual")
    (home / "work").mkdir()
    with chdir(home / "work"):
        write_files()
        fill_memory()
    shutil.copytree(home / "work", home / "prepared")
    with Memory(home / "idle.db") as idle:
        idle.remember([solved("This keeps the encoder loaded.")])
        yield home


@pytest.fixture
def reader(name, prepared, cli, serve, server, monkeypatch):
    monkeypatch.setenv("ARMRAG_FALLBACK_BASE_URL", server.url)
    """In a folder with the files that the examples name."""
    shutil.rmtree(prepared / "work")
    monkeypatch.chdir(shutil.copytree(prepared / "prepared", prepared / "work"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script = scripted_reply
    if name.endswith(FROM_NOTHING):
        Path("armrag.db").unlink()
    for tokens in manual.blocks(TEXTS[name], "text"):
        Path("tokens.txt").write_text(tokens)
    return manual.Reader(cli, serve, server, monkeypatch)


@pytest.mark.parametrize(("name", "session"), list(sessions()))
@pytest.mark.slow
def test_the_commands_run(reader, session):
    for script in session:
        if "shop.sql" in script:  # it builds the database itself
            Path("shop.db").unlink()
        if "--rename" in script:
            run_sql("shop.db", RENAMES)
        reader.follow(script)


def test_few_commands_are_only_parsed():
    scripts = [script for text in PAGES.values() for script in manual.scripts(text)]
    lines = [line for script in scripts for line in manual.lines(script)]
    parsed = sorted(f"needs {manual.lack(line)}: {line}" for line in lines if manual.lack(line))
    print(*parsed, sep="\n")
    assert len(parsed) < len(lines) / 2


def taken_for_granted(name):
    """The released manual showed some programs without their imports."""
    if name == "0.1.0/structure.md":
        return {"re": re, "memory": Memory()}
    if name != "0.1.0/integrations.md":
        return {}
    import dspy
    from langchain_core import prompts

    names = {"dspy": dspy, "asyncio": asyncio, "AsyncSolver": armrag.AsyncSolver}
    names |= {each: getattr(prompts, each) for each in prompts.__all__}  # they load lazily
    return names | {"questions": ["What is 2 plus 3?"]}


@pytest.fixture
def with_dspy(name, server, monkeypatch):
    if "dspy." not in TEXTS[name]:
        yield
        return
    monkeypatch.setenv("DSPY_CACHEDIR", str(Path("cache").resolve()))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    import dspy

    model = dspy.LM("openai/m", api_base=server.url, api_key="k", model_type="chat", cache=False)
    with dspy.context(lm=model, adapter=dspy.ChatAdapter()):
        yield


@pytest.mark.parametrize("name", having("python"))
@pytest.mark.slow
def test_the_programs_run(reader, with_dspy, name):
    names = taken_for_granted(name)
    for program in manual.blocks(TEXTS[name], "python"):
        reader.run(program, names)


@pytest.mark.parametrize("name", having("toml"))
def test_the_settings_are_used(reader, name, server, monkeypatch):
    (settings,) = manual.blocks(TEXTS[name], "toml")
    Path("armrag.toml").write_text(settings.replace(manual.OLLAMA, server.url))
    monkeypatch.delenv("ARMRAG_MODEL")
    reader.follow("armrag learn new.csv -k 0")
    assert "Solved 4 of 4" in reader.output[-1]
    assert f'"openai:{server.bodies[-1]["model"]}"' in settings


@pytest.mark.parametrize("name", ["docs/how-to/integrations.md", "0.1.0/integrations.md"])
def test_the_mcp_settings_name_a_command(name):
    (settings,) = manual.blocks(TEXTS[name], "json")
    words = json.loads(settings)["mcpServers"]["armrag"]["args"]
    assert reference.parsed(words).memory == "/path/to/armrag.db"


@pytest.mark.parametrize("name", ["0.1.0/serving.md"])
def test_the_released_tokens_work(reader):
    proxy = reader.serve("--tokens", "tokens.txt")
    asking = {"Armrag-Token": "77d2e05ab94c41f6be30"}
    assert proxy.http.get("/api/session", headers=asking).json()["collection"] == "support"


@pytest.mark.parametrize("name", ["README.md"])
@pytest.mark.slow
def test_the_readme_learns_cites_and_takes_feedback(reader, name, server):
    for script in manual.blocks(TEXTS[name], "sh"):
        reader.follow(script)
    learnt, _, _, _, cited, _ = reader.output
    assert "Solved 6 of 6" in learnt
    assert Path("report.html").exists()
    assert "30 days [1]" in cited
    assert "returns.md" in cited
    server.bodies.clear()
    for _ in range(8):  # a tenth are held out
        reader.proxy.chat("How many of the VIP customers are active?")
    shown = [str(hints_in(body["messages"])) for body in server.bodies]
    assert any(SHOP[manual.ASKED] in hints for hints in shown)


@pytest.mark.parametrize("name", ["docs/reference/python.md"])
def test_the_first_program_prints_its_answer(reader, name, capsys):
    reader.run(manual.blocks(TEXTS[name], "python")[0], {})
    assert "The answer is 95." in capsys.readouterr().out


def test_the_python_reference_gives_real_arguments():
    calls = re.findall(r"`(\w+)\(([^`]*)\)`", PAGES["docs/reference/python.md"])
    for name, written in calls:
        if name in {"generate", "encode", "to_json"}:  # the first two are the user's own
            continue
        (owner, *_) = (each for each in (armrag, Memory, Solver, Review) if hasattr(each, name))
        real = [*inspect.signature(getattr(owner, name)).parameters]
        shown = re.findall(r"(?:^|, )\*?(\w+)", written)
        assert shown == [each for each in real if each in shown], name


@pytest.mark.parametrize("name", PAGES)
def test_every_option_that_is_named_exists(name):
    prose = re.sub(r"^```.*?^```", "", PAGES[name], flags=re.M | re.S)
    named = re.findall(r"[` ](--[a-z-]+)", prose) if name != "docs/results.md" else ()
    assert {*named} <= {"--help", *re.findall(r"--[a-z-]+", reference.page())}


@pytest.mark.parametrize("name", PAGES)
def test_every_link_leads_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name]):
        target = (ROOT / name).parent / file if file else ROOT / name
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


@pytest.mark.parametrize("file", sorted(ROOT.glob("benchmarks/outcomes/*")), ids=lambda f: f.stem)
def test_the_results_are_those_of_the_stored_outcomes(file):
    table = runpy.run_path(str(ROOT / "benchmarks/outcomes.py"))["table"]
    assert table(file) in PAGES["docs/results.md"]


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(([^)#]*)", PAGES["README.md"])
    assert {name for name in PAGES if name.startswith("docs/")} <= {*linked}


def test_the_pages_that_help_names_exist():
    assert {*re.findall(r"docs/[\w/-]+\.md", reference.page())} <= {*PAGES}


def test_the_command_reference_is_current():
    assert reference.FILE.read_text("utf-8") == reference.page(), "Run: python tests/reference.py"
