import csv
import gzip
import io
import json
import sys
import time
from pathlib import Path

import pytest
from conftest import ROOT
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted import Hashing, ScriptedModel, hints_in

from armrag import (
    InputError,
    Memory,
    ProblemFile,
    Review,
    Solver,
    backtest,
    calibrate,
    import_entries,
    import_log,
)

EXAMPLE = ROOT / "examples/logs/langfuse"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "", "parameters": CITY}}
    for name in ("weather", "hotels")
]
ASKED, FOLLOWING = "What is the weather in Oslo today?", "And in Lima?"


def user(text):
    return {"role": "user", "content": text}


def said(text, **more):
    return {"role": "assistant", "content": text, **more}


def calling(name, city, **more):
    function = {"name": name, "arguments": json.dumps({"city": city})}
    return said(None, tool_calls=[{"id": name, "type": "function", "function": function}], **more)


def result(name):
    return {"role": "tool", "tool_call_id": name, "content": "SECRET"}


def call(name, city):
    return json.dumps({"name": name, "arguments": {"city": city}})


LOOP = [
    *(user(ASKED), calling("weather", "Oslo"), result("weather")),
    *(calling("hotels", "Oslo"), result("hotels"), said("It is SECRET.")),
]
RUN = f"{call('weather', 'Oslo')}\n{call('hotels', 'Oslo')}"


def generation(n, asked=None, output=None, **more):
    return {
        "id": f"g{n}",
        "trace_id": f"t{n}",
        "type": "GENERATION",
        "start_time": f"2026-05-29 13:{n // 60:02}:{n % 60:02}.963000",
        "input": json.dumps(asked or [user(f"What comes after the number {n}?")]),
        "output": json.dumps(output) if output else f"It is {n + 1}.",
    } | more


def score(n, value, name="correctness", **more):
    return {"trace_id": f"t{n}", "name": name, "value": value, "data_type": "NUMERIC"} | more


def pairs(memory):
    return {entry.question: entry.rationale for entry in memory.entries()}


def replies(memory):
    return sorted(entry.rationale for entry in memory.entries())


def waiting(memory):
    return sorted(each.reply for each in Review(memory).waiting())


@pytest.fixture
def memory(request):
    place = request.getfixturevalue("place") if "place" in request.fixturenames else "armrag.db"
    with Memory(place, encoder=Hashing()) as opened:
        yield opened


def test_a_fine_tuning_file_is_trusted_but_for_what_it_disowns(memory, jsonl):
    rows = [
        {"messages": [user("Name the capital of Peru."), said("Lima")]},
        {"messages": [user("Name the capital of Chile."), said("Lima", weight=0)]},
        {
            "input": {"messages": [user("Name a fruit, please."), said("Rock"), user("Again!")]},
            "preferred_output": [said("Pear")],
            "non_preferred_output": [said("Stone")],
        },
    ]
    assert import_entries(memory, jsonl("anything.txt", rows)) == 2
    assert pairs(memory) == {"Name the capital of Peru.": "Lima", "Again!": "Pear"}
    assert import_entries(memory, "anything.txt") == 0
    rows[0]["messages"][1] = said("It is Lima.")
    assert import_entries(memory, jsonl("anything.txt", rows)) == 1
    assert [e.rationale for e in memory.entries() if e.status == "retired"] == ["Lima"]


def test_a_tool_loop_is_one_example_without_its_results(memory, jsonl):
    chat = [*LOOP, user("So is it warm there, would you say?"), said("SECRET is warm.")]
    found = import_log(memory, jsonl("f.jsonl", [{"messages": chat, "tools": TOOLS}]))
    assert pairs(memory) == {ASKED: RUN}
    assert found.skipped == {"tool result": 1}
    assert (memory.settings()["verifier"], memory.settings()["tools"]) == ("call", TOOLS)


@pytest.mark.parametrize(
    ("earlier", "asked", "reply", "leans"),
    [
        (call("weather", "Oslo"), FOLLOWING, "Warm", True),
        ("Which day do you mean?", "The second Monday of next month", "Warm", True),
        ("Cold", "Find me a hotel for the night", call("hotels", "Oslo"), True),
        ("Cold", "Find me a hotel in Lima, please", call("hotels", "Lima"), False),
    ],
)
def test_a_follow_up_keeps_the_turns_that_it_leans_on(memory, jsonl, earlier, asked, reply, leans):
    chat = [user(ASKED), said(earlier, weight=0), user(asked), said(reply)]
    import_log(memory, jsonl("f.jsonl", [{"messages": chat}]))
    (entry,) = memory.entries()
    assert entry.context == ((user(ASKED), said(earlier)) if leans else ())


def test_no_result_or_thought_comes_in_by_another_way(memory, jsonl):
    offer = [user("Is it warm there, would you say?"), said("SECRET is warm. Shall I book?")]
    steering = user([{"type": "tool_result", "content": "SECRET"}, {"type": "text", "text": "No"}])
    asked = [user("Find me a hotel in Lima"), calling("weather", "Lima"), steering]
    state = [
        {"type": "human", "content": "Will it snow in Bern?"},
        {"type": "ai", "content": "", "tool_calls": [{"name": "snow", "args": {"city": "Bern"}}]},
        {"type": "tool", "content": "SECRET"},
        {"type": "ai", "content": "It is SECRET."},
    ]
    rows = [
        {"messages": [*LOOP, *offer, user("Yes, book it"), calling("hotels", "Oslo")]},
        {"messages": [*asked, calling("hotels", "Rome")]},
        generation(1, {"city": "Oslo"}, {"forecast": "SECRET"}, type="TOOL"),
        generation(2, {"messages": state[:1]}, {"messages": state}, type="CHAIN"),
        generation(3, output=said("<think>SECRET</think>Four.")),
        *(score(n, 1) for n in (1, 2, 3)),
    ]
    found = import_log(memory, jsonl("log.jsonl", rows))
    assert replies(memory) == ["Four.", call("snow", "Bern"), RUN]
    assert found.skipped == {"tool result": 1, "no context": 2}
    assert "SECRET" not in str([*memory.entries()])


def test_a_request_with_a_picture_is_not_text_whatever_became_of_its_reply(memory, jsonl):
    asked = [user([{"type": "image_url"}, {"type": "text", "text": ASKED}])]
    row = generation(1, asked, said("It is", finish_reason="length"))
    assert import_log(memory, jsonl("log.jsonl", [row])).skipped == {"not text": 1}


def test_replies_that_wait_are_listed_and_forgotten_with_their_log(cli, jsonl, memory, place):
    rows = [generation(1, start_time="9999-12-31T23:59:59-23:00"), *map(generation, (2, 3))]
    import_log(memory, jsonl("log.jsonl", rows))
    assert all(each.created <= time.time() for each in Review(memory).waiting())
    assert cli("forget", "--source", "log.jsonl", "--json").last == {"forgotten": 3}
    assert waiting(memory) == []
    import_log(memory, "log.jsonl")
    Review(memory).feedback(Review(memory).waiting()[0].id, correct=True)
    assert memory.forget(source="log.jsonl") == 3


def test_our_own_chats_come_back(cli, jsonl, monkeypatch):
    chat = [*LOOP, user(FOLLOWING), calling("weather", "Lima")]
    cli("import", jsonl("f.jsonl", [{"messages": chat, "tools": TOOLS}]))
    exported = cli("export", "--format", "chat")
    first, second = exported.lines
    assert [m["role"] for m in first["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert [m.get("weight") for m in second["messages"] if m.get("tool_calls")] == [0, 0, None]
    assert first["tools"] == TOOLS
    for path, stored in (("armrag.db", 0), ("new.db", 2)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(exported.out.encode())))
        assert cli("import", "-", "--memory", path, "--json").last["stored"] == stored
    assert cli("export", "--format", "chat", "--memory", "new.db").out == exported.out


def test_one_system_prompt_is_the_collections_and_several_stay_apart(memory, jsonl):
    def chat(language, reply):
        system = {"role": "system", "content": f"Translate into {language}."}
        return {"messages": [system, user("Good morning, all"), said(reply)]}

    def hints(memory, instructions):
        model = ScriptedModel(lambda _: "?")
        Solver(model, memory, instructions=instructions).ask("Good morning, all")
        return hints_in(model.requests[0].messages)

    import_log(memory, jsonl("one.jsonl", [chat("French", "Bonjour")]))
    assert hints(memory, None) == ["Bonjour"]
    with memory.sibling("two") as two:
        import_log(two, jsonl("two.jsonl", [chat("French", "Bonjour"), chat("German", "Morgen")]))
        assert hints(two, "Translate into German.") == ["Morgen"]


def test_a_batch_is_joined_by_its_ids_and_waits(memory, jsonl, place):
    def answered(name, **body):
        return {"custom_id": name, "response": {"status_code": 200, "body": body}, "error": None}

    bodies = {name: {"messages": [user(f"Question {name}")]} for name in "acdf"}
    bodies |= {"b": {"input": ASKED}, "e": {"input": FOLLOWING, "previous_response_id": "r"}}
    item = {
        "type": "function_call",
        "call_id": "1",
        "name": "weather",
        "arguments": {"city": "Oslo"},
    }
    responses = [
        answered("b", object="response", output=[{"type": "reasoning", "id": "r"}, item]),
        answered("e", object="response", output=[item]),
        answered("a", choices=[{"message": said("Yes"), "finish_reason": "stop"}]),
        answered("c", choices=[{"message": said("Ye"), "finish_reason": "length"}]),
        {"custom_id": "d", "response": None, "error": {"code": "batch_expired"}},
    ]
    requests = [{"custom_id": name, "body": body} for name, body in bodies.items()]
    files = jsonl("out.jsonl", responses), jsonl("in.jsonl", requests)
    with pytest.raises(InputError, match=r"out.jsonl, line 1: this is one half of a batch"):
        import_log(memory, files[0])
    found = import_log(memory, *files)
    assert found.skipped == {"cut off": 1, "failed": 2, "no context": 1}
    assert (replies(memory), waiting(memory)) == ([], ["Yes", call("weather", "Oslo")])
    for each in Review(memory).waiting():
        Review(memory).feedback(each.id, correct=each.reply == "Yes")
    assert import_log(memory, *files).known == 2
    assert (replies(memory), waiting(memory)) == (["Yes"], [])
    memory.forget(source="in.jsonl")
    assert replies(memory) == []


def test_a_verifier_judges_the_rows_with_no_verdict(memory, jsonl):
    log = jsonl("log.jsonl", [*map(generation, (1, 2, 3)), score(3, 0)])
    found = import_log(memory, log, verifier=lambda reply: reply != "It is 3.")
    assert (replies(memory), found.rejected, found.waiting) == (["It is 2."], 2, 0)


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(wrapped, value)]}}
    kind = {str: "stringValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def attributes(values, prefix=""):
    return [{"key": prefix + key, "value": wrapped(value)} for key, value in values.items()]


def span(trace, name, values, **more):
    return {"traceId": trace, "spanId": name, "attributes": attributes(values, "gen_ai."), **more}


def test_spans_are_joined_to_their_evaluations(memory, jsonl):
    def message(role, **part):
        return {"role": role, "parts": [part]}

    def chat(asked, reply):
        return {"input.messages": json.dumps(asked), "output.messages": json.dumps([reply])}

    def plain(n):
        asked, reply = (message(r, type="text", content=f"{r} {n}") for r in ("user", "assistant"))
        return {"input.messages": [asked], "output.messages": [reply], "response.id": f"r{n}"}

    asked = message("user", type="text", content=ASKED)
    step = message(
        "assistant", type="tool_call", id="1", name="weather", arguments={"city": "Oslo"}
    )
    back = message("tool", type="tool_call_response", id="1", response="SECRET")
    last = message("assistant", type="text", content="It is SECRET.")
    passed = {"evaluation.name": "Correctness", "evaluation.score.label": "pass"}
    spans = [
        span("a", "3", chat([asked, step, back], last), parentSpanId="1", startTimeUnixNano="3"),
        span("a", "2", chat([asked], step), parentSpanId="1", startTimeUnixNano="2"),
        span("a", "1", chat([asked], last) | {"operation.name": "invoke_agent"}),
        span("b", "1", plain(1), events=[span("", "", passed)]),
        span("c", "1", plain(2)),
        span("d", "1", plain(3), status={"code": 2}),
        span("e", "1", plain(4) | {"output.messages": '[{"role": "assistant", "par'}),
    ]
    failed = {"evaluation.name": "Correctness", "evaluation.score.value": 0.1, "response.id": "r2"}
    records = [span("a", "1", passed), span("judge", "9", failed), span("f", "1", plain(5))]
    rows = [
        {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]},
        {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]},
    ]
    found = import_log(memory, jsonl("otlp.json", rows))
    assert pairs(memory) == {ASKED: call("weather", "Oslo"), "user 1": "assistant 1"}
    assert (found.requests, found.rejected, waiting(memory)) == (6, 1, ["assistant 5"])
    assert found.skipped == {"failed": 1, "cut off": 1}


def as_csv(rows):
    names = [*{name: None for row in rows for name in row}]
    writer = csv.DictWriter(text := io.StringIO(), names)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


@pytest.mark.parametrize(
    "written",
    [
        as_csv,
        lambda rows: f"```json\n{json.dumps(rows)}\n```\n".encode(),
        lambda rows: json.dumps(rows, indent=2).encode("utf-16"),
        lambda rows: json.dumps({"data": rows, "meta": {"page": 1}}).encode(),
        lambda rows: gzip.compress("\r\n".join(map(json.dumps, rows)).encode()),
    ],
)
def test_langfuse_in_each_layout(memory, written):
    Path("log/scores").mkdir(parents=True)
    Path("log/observations.json").write_bytes(written([*map(generation, range(4))]))
    category = score(2, 1, data_type="CATEGORICAL", string_value="incorrect")
    Path("log/scores/1.json").write_bytes(written([score(0, 1), score(1, 0), category]))
    assert import_entries(memory, "log") == 1
    assert (replies(memory), waiting(memory)) == (["It is 1."], ["It is 4."])


def test_langfuses_tables_and_traces(memory, jsonl):
    def trace(n, asked, **more):
        own = {"id": f"t{n}", "timestamp": f"2026-05-0{n}T10:00:00.000Z", "projectId": "p"}
        return own | {
            "input": asked,
            "output": f"Reply {n}",
            "sessionId": "s",
            "tags": ["a"],
            **more,
        }

    rows = [
        trace(1, {"args": [], "kwargs": {"question": ASKED}}, accuracy=[1]),
        trace(2, FOLLOWING, accuracy=[1]),
        trace(3, "What is the capital of Peru?", accuracy=None),
        trace(4, "Not what the model saw", observations=[generation(4)], scores=[score(4, 1)]),
        trace(5, json.dumps([user(ASKED)])[:-9], accuracy=[1]),
    ]
    assert import_log(memory, jsonl("log.jsonl", rows)).skipped == {"no context": 1, "cut off": 1}
    assert (replies(memory), waiting(memory)) == (["It is 5.", "Reply 1"], ["Reply 3"])


@pytest.mark.parametrize(
    ("scores", "stored", "waits"),
    [
        ([score(3, 1)], [RUN], []),
        ([score(2, 1, observation_id="g2")], [RUN], []),
        ([score(1, 1, observation_id="g1")], [], [RUN]),
        ([score(3, 1), score(1, 0, observation_id="g1")], [], []),
        ([score(3, 0), score(3, 1, source="ANNOTATION")], [RUN], []),
        ([score(3, 1, "hallucination")], [], [RUN]),
        ([score(3, 0.6)], [], [RUN]),
    ],
)
def test_one_verdict_covers_a_run(memory, jsonl, scores, stored, waits):
    steps = [generation(n, LOOP[: 2 * n - 1], LOOP[2 * n - 1]) for n in (3, 1, 2)]
    assert import_log(memory, jsonl("log.jsonl", [*steps, *scores])).requests == 1
    assert (replies(memory), waiting(memory)) == (stored, waits)


def test_the_messages_of_anthropic_and_langchain(memory, jsonl):
    use = {"type": "tool_use", "id": "u", "name": "weather", "input": {"city": "Oslo"}}
    back = user([{"type": "tool_result", "tool_use_id": "u", "content": "SECRET"}])
    chat = {"system": "Be brief.", "messages": [user(ASKED), said([use]), back]}
    listed = [user("Find me a hotel in Lima"), {"role": "tool", "content": TOOLS[1]}]
    reply = said("", tool_calls=[{"name": "hotels", "args": {"city": "Lima"}, "id": "c"}])
    rows = [generation(1, chat, [{"type": "text", "text": "SECRET"}]), generation(2, listed, reply)]
    import_log(memory, jsonl("log.jsonl", [*rows, score(1, 1), score(2, 1)]))
    assert replies(memory) == [call("hotels", "Lima"), call("weather", "Oslo")]


def test_a_traces_score_is_for_its_last_reply(memory, jsonl):
    rows = [generation(2, trace_id="t1"), generation(1), score(1, 1)]
    import_log(memory, jsonl("log.jsonl", rows))
    assert (replies(memory), waiting(memory)) == (["It is 3."], ["It is 2."])


def test_a_correction_is_stored_in_the_replys_place(memory, jsonl):
    rows = [generation(1), score(1, "Two.", "output", data_type="CORRECTION")]
    import_log(memory, jsonl("log.jsonl", rows))
    assert replies(memory) == ["Two."]


def test_scores_that_come_later_settle_what_waits(memory, jsonl, caplog, place):
    log = jsonl(
        "log.jsonl", [generation(1), generation(2), score(1, 5, "stars"), score(2, 1, "stars")]
    )
    assert import_log(memory, log).waiting == 2
    assert "--score 'stars>=4'" in caplog.text
    for rule, remedy in (("stars", "stars>=5"), ("star", "It has stars"), ("stars>a", "a number")):
        with pytest.raises(InputError, match=remedy):
            import_log(memory, log, score=rule)
    import_log(memory, log, score="stars >= 4")
    assert (replies(memory), waiting(memory)) == (["It is 2."], [])
    import_log(memory, log, score="stars=1")
    assert [entry.rationale for entry in Review(memory).doubted()] == ["It is 2."]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ('{"messages": [{"role": "user"', "not valid JSON"),
        ('{"messages": ["Hello"]}', "an object with a role"),
        ('{"text": "Hello"}', "no row of"),
        ('{"resourceSpans": [1]}', "wrong kind of value"),
        (json.dumps(generation(1, start_time="5/6/26")), "its time is '5/6/26'"),
        (json.dumps({"messages": [user(ASKED)]}), "one from the assistant"),
        (json.dumps({"messages": [user(ASKED), calling("x", "y")], "tools": TOOLS}), "no tool 'x'"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(memory, jsonl, row, fault):
    rows = [{"messages": [user(f"Say {n}"), said(str(n))]} for n in range(1100)]
    with open(jsonl("f.jsonl", [*rows, generation(1)]), "a") as file:
        file.write(f"{row}\n{json.dumps(rows[0])}")
    with pytest.raises(InputError, match=rf"f.jsonl, line 1102: .*{fault}"):
        import_entries(memory, "f.jsonl")
    assert (replies(memory), waiting(memory), memory.settings()) == ([], [], {})


def test_files_that_are_not_whole_logs(memory, jsonl):
    Path("cut.json").write_text(json.dumps([generation(1)])[:-1])
    Path("cut.gz").write_bytes(gzip.compress(json.dumps(generation(1)).encode())[:-9])
    Path("log.parquet").write_bytes(b"PAR1")
    jsonl("scores.jsonl", [score(1, 1)])
    faults = {"cut.json": "ends inside", "cut.gz": "is whole", "log.parquet": "is Parquet"}
    for name, fault in (faults | {"scores.jsonl": "no request"}).items():
        with pytest.raises(InputError, match=fault):
            import_entries(memory, name)
    fields = {"question": "id", "answer": "output"}
    import_entries(memory, ProblemFile(jsonl("log.jsonl", [generation(1)]), fields=fields))
    assert pairs(memory) == {"g1": "It is 2."}


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 3 << 20), st.sampled_from([None, 1]), st.permutations(range(6)))
def test_layout_and_order_change_nothing(memory, padding, indent, order):
    rows = [generation(n, metadata='é\\"' * (padding // 16)) for n in range(3)]
    rows += [score(0, 1), score(1, 0), score(2, 1)]
    Path("log.json").write_text(json.dumps([rows[at] for at in order], indent=indent))
    found = import_log(memory, "log.json")
    assert (found.requests, found.rejected, replies(memory)) == (3, 1, ["It is 1.", "It is 3."])


@pytest.mark.slow
def test_the_example_is_backtested_and_the_memory_untouched(cli, shop):
    found = cli("backtest", EXAMPLE, "--verifier", "sql:shop.db", "--json").last
    assert (found["earlier"], found["later"], found["answered"]["of"]) == (180, 60, 60)
    assert found["answered"]["share"] > 0.5
    assert found["right"]["share"] >= 0.95
    counts = found["right"]["of"], found["agreed"]["of"], found["unchecked"]
    assert sum(counts) == found["answered"]["count"]
    assert found["saved_cost"] / found["cost"] == pytest.approx(
        found["answered"]["share"], abs=0.02
    )
    assert not Path("armrag.db").exists()


def test_reuse_serves_requests_under_the_logs_own_prompt(memory, jsonl):
    system = {"role": "system", "content": "Name the topic."}
    chats = [[system, user(f"my card is lost, case {n}"), said("card")] for n in range(100)]
    import_log(memory, jsonl("f.jsonl", [{"messages": chat} for chat in chats]), verifier="exact")
    calibrate(Solver("none", memory), max_error=0.4)
    solvers = (Solver("none", memory, instructions=own) for own in ("Name the topic.", "Greet."))
    assert [each.ask("my card is lost, case 1").stage for each in solvers] == ["reuse", "abstain"]


def test_a_backtest_learns_only_from_the_past_and_counts_each_kind_of_row(memory, jsonl):
    def asked(n, label, case=None):
        text = f"my {'card is lost' if n % 2 else 'parcel came late'} again, case {case or n}"
        own = [user(text)] if n != 199 else [user(ASKED), said("No"), user(text)]
        return generation(n, own, said(label), usage_details={"input": 90, "output": 10})

    rows = [asked(n, "card" if n % 2 else "parcel") for n in range(190)]
    rows += [asked(n, "card" if n % 2 else "other", n - 100) for n in range(190, 200)]
    rows += [score(190, 1), score(191, 1), score(192, 0), score(193, 0)]
    log = jsonl("log.jsonl", rows[::-1])
    found = backtest(memory, log, later=0.05, price=(1e4, 1e5))
    assert (found.stored, found.assumed, found.answered.count, found.unchecked) == (190, 190, 9, 1)
    assert [(own.count, own.of) for own in (found.right, found.agreed)] == [(1, 3), (2, 5)]
    assert (found.tokens, found.saved_tokens) == (1000, 900)
    assert (found.cost, found.saved_cost) == pytest.approx((19, 17.1))
    assert memory.collections() == []
    with pytest.raises(InputError, match="None of the earlier 190"):
        backtest(memory, log, later=0.05, judged_only=True)
