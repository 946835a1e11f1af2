"""Tool calls and JSON: how they are judged, and how they are reused with no model."""

import json
import random
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

from armrag import Entry, Memory, Problem, Solver, calibrate, import_entries
from armrag.core.query import Query
from armrag.tasks import open_task

HOME = Path(__file__).resolve().parents[1] / "examples/home"
TOOLS = json.loads((HOME / "tools.json").read_text())
COOLED = {"fridge": 4, "freezer": -18, "cellar": 11, "vault": -30, "shed": 9}


def call(tool, **arguments):
    return {"name": tool, "arguments": arguments}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    path = tmp_path_factory.mktemp("home") / "armrag.db"
    with Memory(path) as memory:
        import_entries(memory, HOME / "calls.jsonl", tools=TOOLS)
        assert calibrate(Solver("none", memory), max_error=0.05).coverage > 0.5
    return path


@pytest.fixture(scope="module")
def solver(tuned, tmp_path_factory):
    with Memory(shutil.copy(tuned, tmp_path_factory.mktemp("asked"))) as memory:
        yield Solver("none", memory)


@pytest.fixture
def home(tuned):
    with Memory(shutil.copy(tuned, "armrag.db")) as memory:
        yield memory


def remember(memory, pairs):
    memory.remember(
        Entry(question=question, rationale=reply if isinstance(reply, str) else json.dumps(reply))
        for question, reply in pairs
    )


def best(memory, question, verifier="call"):
    """The likeliest reply, and what keeps it from being given."""
    pipeline, query = (
        Solver("none", memory, verifier=verifier).setup.pipeline(),
        Query(Problem(question)),
    )
    found = pipeline.candidates(query)[0]
    return json.loads(found.text), pipeline.recall.reuse.objection(found, query, "")


@pytest.mark.parametrize(
    ("verifier", "reply", "reference", "is_right"),
    [
        ("call", call("f", b=1.0, a="x"), call("f", a="x", b=1), True),
        ("call", call("f", a=1), call("f", a=True), False),
        ("call", call("f", a=1), call("f", a="1"), False),
        ("call", call("f", a=[1, 2]), call("f", a=[2, 1]), False),
        ("call", [call("f"), call("g")], [call("g"), call("f")], True),
        ("call", [call("f"), call("f")], call("f"), False),
        ("call", {"function": {"name": "f", "arguments": '{"a": 1}'}}, call("f", a=1), True),
        ("json", {"a": {"c": 2.0, "b": None}}, {"a": {"b": None, "c": 2}}, True),
        ("json", {"a": 0}, {"a": False}, False),
    ],
)
def test_replies_are_compared_by_value(verifier, reply, reference, is_right):
    verdict = open_task(verifier).judge(json.dumps(reply), Problem("?", json.dumps(reference)))
    assert verdict.correct is is_right


def test_grade_checks_outputs_against_the_tools(cli, jsonl):
    wrong = call("set_light", room="hall", on="yes")
    file = jsonl("outputs.jsonl", [{"output": json.dumps(wrong), "answer": json.dumps(wrong)}])
    assert "do not fit set_light" in cli("grade", file, "--tools", HOME / "tools.json").out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("Heat the nursery to 19", call("set_heating", room="nursery", degrees=19, unit="celsius")),
        ("Make it twelve degrees", call("set_heating", degrees=12, unit="celsius")),
        ("Turn off the porch lights", call("set_light", room="porch", on=False)),
        ("Turn on the Music Room lights", call("set_light", room="music_room", on=True)),
        ("Tell Bob that I am not coming", call("send_message", to="Bob", text="I am not coming")),
        ("Add cheese to the shopping list", call("add_to_list", items=["cheese"])),
        ("We are out of cheese and red wine", call("add_to_list", items=["cheese", "red wine"])),
        (
            "Is it warmer in Rome or Buenos Aires?",
            [call("get_weather", city="Rome"), call("get_weather", city="Buenos Aires")],
        ),
    ],
)
def test_a_call_is_filled_with_values_that_no_entry_has(solver, question, wanted):
    answer = solver.ask(question)
    assert (answer.stage, answer.answer) == ("reuse", wanted)
    assert answer.sources
    assert all(each.said in question for each in answer.values)


@pytest.mark.slow
@pytest.mark.parametrize(
    "question",
    [
        "Will it rain in Lisbon tomorrow?",
        "What is the weather in Paris next week?",
        "Don't turn on the kitchen lights",
        "Is the kitchen light on?",
        "Turn on the TV",
        "Turn on the kitchen lights in 10 minutes",
        "Turn on the kitchen lights tomorrow",
        "On Friday, set the study to 20 degrees",
        "Turn on the kitchen lights and set the heating to 20",
        "Turn on the kitchen lights B12",
        "Set the heating to -5",
        "Set the heating to 70F",
        "Set the heating to 20%",
        f"Set the heating to {'9' * 30}",
        "Text him that I am late",
        "Add it to the list",
        "Turn on the kitchen and hall lights",
        "Set the study to 70 degrees fahrenheit",
        "Remove milk from the shopping list",
        "Book me a flight to Oslo",
        "Tell me a joke",
        "Hello there",
        "?!",
    ],
)
def test_near_misses_other_tools_and_small_talk_get_no_call(solver, question):
    assert solver.ask(question).stage == "abstain"


@pytest.mark.slow
def test_a_worked_out_date_is_not_copied_even_for_its_own_question(solver):
    rows = map(json.loads, (HOME / "calls.jsonl").read_text().splitlines())
    question = next(row["question"] for row in rows if "tomorrow" in row["question"])
    assert solver.ask(question).stage == "abstain"
    guess, objection = best(solver.memory, question)
    assert [*guess["arguments"]] == ["city"]
    assert "date is not in the question" in objection


@pytest.mark.parametrize(
    "arguments",
    [
        *({"customerId": 7}, {"userid": 7}, {"order_number": 7}, {"account": "acme"}),
        *({"customer_name": "Ana"}, {"customer": {"name": "Ana"}}, {"address": "Baker Street"}),
        *({"to": "ana@example.com"}, {"when": "Friday"}, {"day": "viernes"}),
    ],
)
def test_an_id_an_address_or_a_day_is_no_constant_however_often_it_recurs(memory, arguments):
    things = ["lamp", "desk", "sofa", "rug"]
    remember(memory, [(f"Order a {e}", call("order", item=e, **arguments)) for e in things])
    guess, objection = best(memory, "Order a chair")
    assert guess == call("order", item="chair")
    assert "must be worked out" in objection


def test_a_value_that_one_example_has_is_no_constant(memory):
    homes = {"Ana": "Oslo", "Bo": "Lima", "Cy": "Rome"}
    remember(memory, [(f"Weather for {a}", call("f", who=a, city=b)) for a, b in homes.items()])
    for question in ("Weather for Di", "Weather for Ana"):
        guess, objection = best(memory, question)
        assert "city" not in guess["arguments"]
        assert objection


def test_a_number_keeps_the_sign_and_sheds_the_unit_that_its_examples_did(memory):
    asked = [(f"Cool the {e} to {n}C", call("cool", it=e, to=n)) for e, n in COOLED.items()]
    remember(memory, asked)
    assert best(memory, "Cool the van to -7C") == (call("cool", it="van", to=-7), "")
    assert "without its “f”" in best(memory, "Cool the van to 40F")[1]
    remember(memory, [(f"Refund ${n} now", call("refund", amount=n)) for n in (3, 14, 25)])
    assert "without its “-$”" in best(memory, "Refund -$5 now")[1]


def test_a_constant_number_serves_only_the_numbers_that_it_came_with(memory):
    asked = ["Start a 10 minute timer", "Set a 10 minute timer", "A 10 minute timer, please"]
    remember(memory, [(each, call("timer", seconds=600)) for each in asked])
    assert best(memory, "Please set a 10 minute timer") == (call("timer", seconds=600), "")
    assert "12" in best(memory, "Please set a 12 minute timer")[1]


def test_only_the_first_step_of_a_run_is_reused(memory):
    steps = [call("find", name="Ada"), call("cancel", order=731)]
    remember(memory, [("Cancel Ada's order", "\n".join(map(json.dumps, steps)))])
    assert best(memory, "Cancel Ada's order") == (steps[0], "")


@pytest.mark.slow
def test_a_call_must_fit_the_tools_that_are_offered_now(home):
    question, others = "Heat the nursery to 19", [e for e in TOOLS if "heat" not in str(e)]
    assert Solver("none", home, tools=others).ask(question).stage == "abstain"
    limited = json.loads(json.dumps(TOOLS).replace('"number"', '"number", "maximum": 18'))
    assert Solver("none", home, tools=limited).ask(question).stage == "abstain"
    assert Solver("none", home, tools=limited).ask("Heat the nursery to 17").stage == "reuse"


@pytest.mark.slow
def test_an_offered_tool_with_no_examples_keeps_its_requests(home):
    new = {"name": "set_porch_light", "description": "Turn the porch lights on or off."}
    solver = Solver("none", home, tools=[*TOOLS, new])
    assert "set_porch_light" in str(solver.ask("Turn off the porch lights").notes)
    assert solver.ask("Heat the nursery to 19").stage == "reuse"


@pytest.mark.slow
def test_a_word_of_an_uncalled_tools_name_keeps_a_request_from_another_tool(home):
    remember(
        home,
        [("Warm the hall to 20", call("set_heating", room="hall", degrees=20, unit="celsius"))],
    )
    question, new = "Warm the study to 19 degrees", {"name": "warm_cache"}
    assert Solver("none", home).ask(question).stage == "reuse"
    assert "warm_cache" in str(Solver("none", home, tools=[*TOOLS, new]).ask(question).notes)


@pytest.mark.slow
def test_questions_that_were_answered_in_words_get_no_call(home):
    remember(home, [(f"Tell me that {e}", "Of course.") for e in ("I am right", "all is well")])
    assert Solver("none", home).ask("Tell me that I am well").stage == "abstain"


def test_an_owners_calls_and_forgotten_ones_teach_nobody_else(memory):
    remember(home := memory, [(f"Open the {e}", call("open", it=e)) for e in ("shed", "door")])
    doors = [(f"Lock the {e} door", call("lock", door=e)) for e in ("front", "back", "side")]
    remember(ana := home.of("ana"), doors)
    assert best(ana, "Lock the shed door")[0] == call("lock", door="shed")
    assert best(home.of("bo"), "Lock the shed door")[0]["name"] != "lock"
    ana.forget(*[entry.id for entry in ana.entries() if entry.owner])
    assert best(ana, "Lock the shed door")[0]["name"] != "lock"


def test_json_is_filled_with_its_nesting_and_its_category(memory):
    def ticket(kind, name, count):
        return {"kind": kind, "lines": [{"name": name, "count": count}], "note": None}

    things = enumerate(["lamps", "desks", "sofas", "rugs", "beds", "stools"], 2)
    verbs = {"Send me": "purchase", "Take back": "refund"}
    remember(
        memory,
        [(f"{v} {n} {e}", ticket(kind, e, n)) for n, e in things for v, kind in verbs.items()],
    )
    assert best(memory, "Take back 40 chairs", "json") == (ticket("refund", "chairs", 40), "")


def test_an_encoder_with_no_vectors_for_words_still_fills_calls():
    class Counting:
        def encode(self, texts):
            words = ([zlib.crc32(word.encode()) % 64 for word in e.split()] for e in texts)
            return [np.bincount(own, minlength=64) for own in words]

    with Memory("counted.db", encoder=Counting()) as memory:
        import_entries(memory, HOME / "calls.jsonl", tools=TOOLS)
        wanted = call("set_light", room="porch", on=False)
        assert best(memory, "Turn off the porch lights") == (wanted, "")


def test_any_json_value_comes_back_whole_from_its_leaves():
    chance, binder = random.Random(0), open_task("json").binder()

    def value(depth):
        size, plain = chance.randrange(4), [None, True, 0, -1.5, "", 'é"\n', "0"]
        if not depth or chance.random() < 0.3:
            return chance.choice(plain)
        if chance.random() < 0.5:
            return [value(depth - 1) for _ in range(size)]
        return {chance.choice(["a", "0", "", "a b", '"]']): value(depth - 1) for _ in range(size)}

    for _ in range(500):
        text = json.dumps(value(3))
        assert json.loads(binder.write(binder.read(Problem("?", "", text)), "")) == json.loads(text)
