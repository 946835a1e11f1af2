from scripted import ScriptedModel, error, hints_in, solved

from armrag import Reply, Solver

QUESTION = "What is 7 plus 8?"


def test_text_reaches_the_model_unchanged_with_the_best_hint_last(memory):
    odd = r'\frac{3}{8}, {"n": 2}, {question}, %s and $x, so 1'
    memory.remember([solved("What is 7 plus 9?", odd), solved("What is 9 plus 30?", "other 1")])
    model = ScriptedModel(lambda messages: "15")
    answer = Solver(model, memory, instructions="{rules}").ask(QUESTION)
    sent = [message["content"] for message in model.requests[0].messages]
    assert sent == ["{rules}", "What is 9 plus 30?", "other 1", "What is 7 plus 9?", odd, QUESTION]
    assert [hit.entry.rationale for hit in answer.sources] == [odd, "other 1"]
    assert answer.prompt == model.requests[0].messages


def test_an_unrelated_question_gets_no_hints(memory):
    memory.remember([solved(QUESTION)])
    assert Solver(lambda messages: "Picasso", memory).ask("Who painted Guernica?").sources == ()


def test_an_imported_explanation_is_shown_with_its_answer(memory):
    memory.remember([solved("What is 7 plus 9?", "Count on from seven.", "16")])
    answer = Solver(lambda messages: "15", memory, verifier="numeric").ask(QUESTION)
    assert hints_in(answer.prompt) == ["Count on from seven.\nThe answer is 16."]


def test_whole_hints_are_dropped_to_fit_and_the_answer_says_so(memory):
    memory.remember(solved(f"What is {n} plus 8?", "1 " * 900) for n in range(5))

    def count(messages):
        return sum(len(message["content"].split()) for message in messages)

    model = ScriptedModel(lambda messages: "15", window=2048, max_tokens=256, count_tokens=count)
    answer = Solver(model, memory, k=5).ask(QUESTION)
    assert hints_in(answer.prompt) == ["1 " * 900]
    assert answer.prompt[-1]["content"] == QUESTION
    assert len(answer.sources) == 1
    assert "Dropped 4 of 5 hints" in answer.notes[0]


def test_a_server_that_finds_the_prompt_too_long_gets_fewer_hints(memory, server):
    memory.remember(solved(f"What is {n} plus 8?") for n in range(3))
    server.queue = [error(400, "This model's maximum context length is 99 tokens")] * 2
    answer = Solver("openai:m", memory).ask(QUESTION)
    assert [len(hints_in(body["messages"])) for body in server.bodies] == [3, 2, 1]
    assert len(answer.sources) == 1
    assert "Dropped 2 of 3" in answer.notes[0]


def test_a_vote_counts_values_and_ignores_cut_off_replies(memory):
    replies = ["It is 14", *[Reply("It is 1", cut_off=True)] * 3, "So $15.00", "The answer is 15"]
    solver = Solver(lambda messages: replies.pop(0), memory, verifier="numeric")
    answer = solver.ask(QUESTION, decode="vote", samples=6)
    assert answer.text == "So $15.00"
    assert answer.notes == ("2 of 6 samples gave this answer.",)


def test_a_vote_on_sql_counts_results(memory, shop):
    replies = ["SELECT x", "SELECT x", "SELECT 1", "SELECT 20", "SELECT count(*) FROM products"]
    solver = Solver(lambda messages: replies.pop(0), memory, verifier=f"sql:{shop}")
    assert solver.ask("How many products?", decode="vote").answer == "SELECT 20"


def test_the_command_streams_and_shows_sources_and_prompt(memory, server, cli):
    entry = solved("What is 7 plus 9?", "Sixteen\x1b]0;title\x07, or 1")
    memory.remember([entry])
    ran = cli("ask", QUESTION, "--show-prompt")
    assert server.bodies[0]["stream"]
    assert ran.out.startswith("7 + 8 = 15. The answer is 15.\n\nSources:\n[1] What is 7 plus 9?")
    assert entry.id in ran.out
    assert ran.out.endswith(f"--- user\n{QUESTION}\n")
    assert "\x1b" not in ran.out
