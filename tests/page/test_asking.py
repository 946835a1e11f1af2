"""The first run, signing in, and the Ask screen."""

import json
import re
import threading
from pathlib import Path

import pytest
import test_hops
from conftest import ROOT
from playwright.sync_api import expect
from scripted import error, solved
from test_served_stages import ANSWER, ASKED, NOVEL, prepared  # noqa: F401

import armrag
from armrag import Entry
from armrag.integrations.proxy.tokens import Grant
from armrag.tasks import open_task
from page.browsing import hold, in_use, waiting

pytestmark = pytest.mark.slow

SUM = "What is 20 plus 22?"


def test_an_empty_memory_says_how_to_connect_and_imports_a_file(proxy, visit):
    tab = visit(proxy)
    tab.shows("This memory is empty", "keeps the replies that your team", f"{proxy.url}/v1")
    tab.press("Copy the snippet")
    tab.shows("Copied")
    assert f'base_url="{proxy.url}/v1"' in tab.page.evaluate("navigator.clipboard.readText()")
    tab.shows("armrag serve --verifier sql:")

    tab.upload("Import a file", bad_csv="question,answer\nWhy?,\n")
    expect(tab.get_by_role("alert")).to_contain_text("bad.csv, line 2")
    tab.upload("Import a file", good_csv="question,answer\nWhy?,Because.\n")
    tab.shows("Stored 1 new entry")
    assert [entry.source for entry in proxy.memory.entries()] == ["upload:good.csv"]


def test_a_logs_unjudged_rows_wait_for_review(proxy, visit):
    rows = (ROOT / "examples/logs/langfuse/observations.jsonl").read_text().splitlines()[:6]
    tab = visit(proxy)
    tab.upload("Import a file", log_jsonl="\n".join(rows))
    tab.get_by_role("link", name="repl").click()
    expect(tab.get_by_text("From a log")).to_have_count(len(waiting(proxy.memory)))
    assert waiting(proxy.memory)
    assert in_use(proxy.memory) == []


def test_questions_are_drafted_from_the_database(server, start, visit, shop):
    proxy = start(verifier=open_task(f"sql:{shop}"))
    tab = visit(proxy)
    tab.press("Draft questions")
    tab.get_by_role("link", name="20 drafts to review").click()
    expect(tab.get_by_text("A draft", exact=True)).to_have_count(20)
    expect(tab.get_by_role("cell").first).to_be_visible()
    tab.press("Approve")
    tab.shows("It is now an entry.")
    assert len(in_use(proxy.memory)) == 1


def test_signing_in_and_out_and_a_token_that_stops_working(server, start, visit):
    Path("tokens").write_text("first\n")
    proxy = start(token_file=Path("tokens"))
    hold(proxy.memory, "First?")
    tab = visit(proxy, "review")
    tab.sign_in("wrong")
    expect(tab.get_by_role("alert")).to_have_text("The server does not know that token.")
    for token, said in {"wrong": "does not know that token", "": "needs a token"}.items():
        assert said in proxy.http.get("/v1/models", headers={"Armrag-Token": token}).text
    tab.sign_in("first")
    tab.press("Correct")
    tab.field("The right reply").fill("Right.")
    Path("tokens").write_text("the-second\n")
    tab.press("Save")
    tab.shows("no longer works")
    tab.sign_in("the-second")
    tab.press("Save")
    tab.shows("Corrected.")
    tab.press("Menu", "Sign out")
    expect(tab.button("Sign in")).to_be_visible()
    assert "second" not in tab.page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert in_use(proxy.memory) == ["Right."]


def test_the_next_owner_gets_no_drafts_and_no_counts_of_others(server, start, visit):
    Path("tokens").write_text("first\n")
    proxy = start(token_file=Path("tokens"))
    hold(proxy.memory.of("ana"), "My salary?")
    tab = visit(proxy, "review")
    tab.sign_in("first")
    tab.press("Correct")
    Path("tokens").write_text("bens owner=ben\n")
    tab.field("The right reply").fill("A secret.")
    tab.press("Save")
    expect(tab.button("Discard this tab's drafts")).to_be_visible()
    tab.sign_in("bens")
    tab.shows("Nothing is waiting")
    assert "salary" not in tab.page.evaluate("JSON.stringify(sessionStorage)")
    assert tab.get_by_role("link", name="Progress").count() == 0
    for path in ("/api/report", "/api/holdings"):
        assert proxy.http.get(path, headers={"Armrag-Token": "bens"}).status_code == 403


def test_a_token_that_only_asks_can_only_ask(server, start, visit):
    proxy = start(tokens={"reader": Grant(can_teach=False)})
    proxy.memory.remember([solved("What is 20 plus 21?", "A secret.")])
    tab = visit(proxy, "entries")
    tab.sign_in("reader")
    expect(tab.get_by_role("link")).to_have_text(["Ask"])
    tab.field("Model").fill("chosen")
    tab.ask(SUM).shows("The answer is 42.")
    tab.shows("may not read")
    assert server.bodies[0]["model"] == "chosen"
    assert tab.button("Approve").count() == tab.get_by_text("secret").count() == 0


def test_ask_and_approve_by_keyboard(server, start, visit):
    proxy = start(model="ours")
    proxy.memory.remember([solved("What is 20 plus 21?", "It is 41.")])
    tab = visit(proxy, "ask")

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(20):
            if target.evaluate("node => node === document.activeElement"):
                return
            tab.keyboard.press("Tab")
        pytest.fail(f"the keyboard does not reach {target}")

    tab_to(tab.field("Question"))
    tab.keyboard.type(SUM)
    tab.keyboard.press("Control+Enter")
    tab.shows("Written by the model", "Confidence not measured", "that it drew on", "It is 41.")
    tab_to(tab.get_by_text("The exact prompt"))
    tab.keyboard.press("Enter")
    sent = [message["content"] for message in server.bodies[0]["messages"]]
    assert tab.locator("details[open] .text").all_text_contents() == sent
    tab_to(tab.button("Approve"))
    tab.keyboard.press("Enter")
    tab.shows("Approved. It is now an entry.")
    assert [entry.helped for entry in proxy.memory.entries()] == [1, 0]


def test_reuse_shows_its_confidence_values_and_rows_or_abstains(prepared, start, visit):  # noqa: F811
    Path("armrag.db").write_bytes((prepared / "armrag.db").read_bytes())
    database = open_task(f"sql:{prepared}/shop.db")
    tab = visit(start(model=armrag.open_model("none"), verifier=database))
    answer = tab.ask(ASKED)
    answer.shows("Reused, with no model", "% sure", ANSWER, "“Tucson” as Tucson")
    expect(answer.get_by_role("cell")).to_have_text(str(database.result(ANSWER).rows[0][0]))
    tab.shows("The entries that it reused")

    answer = tab.ask("How many orders came by phone from Tucson and were cancelled?")
    tab.shows("Not sure enough to answer", "The nearest solved questions")
    expect(tab.get_by_role("heading", level=3).first).to_contain_text("How many")
    assert answer.button("Approve").count() == 0


def test_a_repair_and_the_fallback_are_named(server, start, visit, shop):
    strong = armrag.open_model(lambda _: "SELECT name FROM products WHERE stock = 0")
    tab = visit(start(model="ours", verifier=open_task(f"sql:{shop}"), fallback=strong), "ask")
    server.script = lambda _: "SELECT title FROM products"
    tab.ask(NOVEL).shows("Written by the fallback model", "3 model calls", "rake")
    server.queue.append("SELECT title FROM products")
    server.script = lambda _: "SELECT name FROM products WHERE stock = 3"
    tab.ask("Which product has three left?").shows("at its second try", "whisk")


def test_a_citation_shows_its_sentence_and_page(server, start, visit):
    proxy = start(model="ours")
    sentence = "Goods may come back within 30 days."
    text = f"Smile 🙂🙂. {sentence} Sale items are final."
    proxy.memory.remember([Entry(kind="passage", text=text, source="/a/terms.pdf", page=7)])
    server.script = lambda _: "Goods may come back within 30 days [1]."
    tab = visit(proxy)
    tab.ask("When may goods come back?")
    expect(tab.locator("blockquote")).to_have_text(f"{sentence}[1] terms.pdf, page 7")
    assert tab.locator("mark").text_content() == sentence
    tab.shows("Cited as [1]")


def test_a_chain_of_facts_and_a_claim(server, start, visit):
    proxy = start(model="ours")
    texts = test_hops.DOCUMENTS.items()
    proxy.memory.remember(Entry(kind="passage", title=title, text=text) for title, text in texts)
    server.script = lambda _: "REFUTED"
    tab = visit(proxy)
    tab.get_by_text("Options").click()
    tab.get_by_label("Search the documents").select_option("2")
    tab.get_by_label("This is a claim").check()
    tab.ask(test_hops.ASKED).shows("Refuted.")
    tab.shows(f"THE FACTS THAT LED TO IT {test_hops.FOUNDED} [1] Quillon Mills", "in search 2")


def test_a_hung_model_is_named_can_be_cancelled_and_blocks_nothing(server, start, visit):
    released, usual = threading.Event(), server.script
    server.script = lambda body: usual(body) if SUM in json.dumps(body) else released.wait(60)
    proxy = start(model="ours")
    tab = visit(proxy, "ask")
    try:
        tab.ask("Are you there?")
        tab.shows("Waiting for the model, openai:ours")
        tab.press("Cancel")
        tab.shows("Cancelled.")
        expect(tab.field("Question")).to_have_value("Are you there?")
        tab.ask("And now?")
        tab.shows("Waiting for the model")
        tab.ask(SUM).shows("The answer is 42.")
    finally:
        released.set()
    assert waiting(proxy.memory) == [SUM]


def test_a_rate_limit_says_why_and_for_how_long(server, start, visit):
    server.script = lambda _: error(429, "Slow down, please.", {"Retry-After": "90"})
    tab = visit(start(model="ours"), "ask")
    tab.ask(SUM)
    tab.shows("Waiting to try the model again", "Slow down, please.")
    expect(tab.get_by_text(re.compile(r"^in \d\d s$"))).to_be_visible()
    tab.press("Cancel")
    tab.shows("Cancelled.")


def test_a_model_that_is_down_is_explained(start, visit, free_port):
    tab = visit(start(model="ours", base_url=f"http://127.0.0.1:{free_port()}/v1"), "ask")
    tab.ask(SUM)
    tab.shows("There is no answer.", "that the server is running")
    assert "Errno" not in tab.inner_text()
