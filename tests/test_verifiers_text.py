import json
import time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armrag import InputError, Problem
from armrag.tasks import open_task


def judge(verifier, reply, answer, question="?"):
    return open_task(verifier).judge(reply, Problem(question, answer)).correct


@pytest.mark.parametrize(
    ("reply", "right", "misread"),
    [
        ("The bill is $1,200.50.", "1200.5", "200.5"),
        ("18.0 km", "18", "0"),
        ("15", "15", "5"),
        ("It falls to −4 degrees.", "-4", "4"),
        ("She lost -$30.", "-30", "30"),
        ("The balance is $-30", "-30", "30"),
        ("It is negative 8", "-8", "8"),
        ("So 10-3=7", "7", "-3"),
        ("The answer is 3/4.", "0.75", "4"),
        ("The answer is 2 1/2 cups", "2.5", "2"),
        ("2½ cups", "2.5", "10.5"),
        (r"$\boxed{\dfrac{3}{8}}$", "0.375", "3"),
        (r"\boxed{-\frac{1}{2}}", "-0.5", "0.5"),
        (r"\boxed{1\frac12}", "1.5", "12"),
        (r"\boxed{1{,}250 \text{ dollars}}", "1250", "250"),
        (r"\(\boxed{\$10\,000}\)", "10,000", "10"),
        ("That is 25%.", "25", "2.5"),
        (r"That is 25\%.", "0.25", "2500"),
        ("0.25", "25%", "0.25000001"),
        ("About 1.5 million people", "1500000", "1.5"),
        ("He earns $80k", "80000", "80"),
        ("It is 5m long", "5", "5000000"),
        ("3 dozen eggs", "36", "3"),
        ("6.02e3", "6020", "3"),
        (r"2.5 \times 10^{-3}", "0.0025", "-3"),
        ("3 × 10⁸", "300000000", "108"),
        ("The area is 40 m^2", "40", "2"),
        ("The area is 40 cm².", "40", "2"),
        ("1.234,56 €", "1234.56", "1.234"),
        ("12,5", "12.5", "125"),
        ("1 234 567", "1234567", "567"),
        ("₹1,23,456", "123456", "456"),
        ("It is .5", "0.5", "5"),
        ("答案是４２个", "42", "4"),
        ("There are twenty-one left.", "21", "1"),
        ("one hundred and five", "105", "5"),
        ("two thirds", "2/3", "2"),
        ("0.333", "1/3", "0.3"),
        ("12345678901234567890", "12345678901234567890", "12345678901234567891"),
        ("The answer is **18** eggs, in 3 boxes.", "18", "3"),
        ("The answer is 3 * 6 = 18.", "18", "3"),
        ("The answer is 18 (that is, 3 * 6 = 18 or 9 + 9).", "18", "9"),
        ("She pays $68 (after 15% off).", "68", "15"),
        ("Final answer:\n\n$$\n42\n$$\nI checked it 2 times.", "42", "2"),
        ("The answer is 12. No, wait. The answer is 13.", "13", "12"),
        ("#### Step 1\nAdd them.\n#### 2. Finish\nThat makes 9", "9", "2"),
        ("\\boxed{18}\nLet's check the answer:\n18 - 6 = 12, as required.", "18", "12"),
        ("The answer is 18.\nThis answer is rounded to 2 decimal places.", "18", "2"),
        ("**Answer:** In 5 years, Tom will be 20.", "20", "5"),
        ("The answer is 5 since 5 * 3 = 15.", "5", "15"),
        ("Answer:\n- 18 eggs", "18", "-18"),
        ("#### 1. **Cost**\n3*4=12\n#### 2. **Add tax**\n12+6=18\nShe pays $18.", "18", "2"),
        ("#### Cost of 3 pens\n3*4=12\nShe pays $12.", "12", "3"),
        ("So:\n#### 72\nI hope that 1 line helps.", "72", "1"),
        ("<think>The example ended #### 12</think> #### 31", "31", "12"),
        ("The example ended #### 12</think> so 31", "31", "12"),
    ],
)
def test_numeric_reads_the_whole_final_value(reply, right, misread):
    assert judge("numeric", reply, right) is True
    assert judge("numeric", reply, misread) is False


@pytest.mark.parametrize(
    "reply",
    [
        "The answer is 12 or 13.",
        "It is 11 or 12",
        "The answer is 12-15",
        "The answer is 12 + 1",
        r"\boxed{12\pi}",
        r"\boxed{\sqrt{12}}",
        "The answer is 12:30",
        "<think>It must be 12",
        "12/0",
        "12e999999999",
        "",
    ],
)
def test_numeric_refuses_hedges_and_other_values(reply):
    assert judge("numeric", reply, "12") is False


def test_a_reference_that_is_no_number_cannot_be_checked():
    assert judge("numeric", "12", "Paris") is None


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{}", "{:,}", "${:,} each"]))
def test_numeric_tells_any_amount_from_its_neighbour(amount, form):
    reply = f"With 3 steps, we get {form.format(amount)}."
    assert judge("numeric", reply, str(amount)) is True
    assert judge("numeric", reply, str(amount + Decimal("0.01"))) is False


_PIECES = [
    *"0123456789.,-/%$^{}()e \n٣²",
    "####",
    r"\boxed{",
    r"\frac",
    "answer is",
    " million",
    "A",
]


@given(
    st.lists(st.sampled_from(_PIECES)).map("".join), st.sampled_from(["numeric", "exact", "choice"])
)
def test_any_reply_gets_a_verdict(reply, verifier):
    assert judge(verifier, reply, "Z" if verifier == "choice" else "987654.321") is False


@pytest.mark.parametrize("piece", ["1,", "(", r"\boxed{", "#### ", "one ", " ", "1=", "`", "A. "])
@pytest.mark.parametrize("verifier", ["numeric", "exact", "choice"])
def test_a_model_stuck_in_a_loop_does_not_hang_the_verifier(piece, verifier):
    began = time.monotonic()
    assert judge(verifier, f"x {piece * 50_000}", "Z" if verifier == "choice" else "7") is False
    assert time.monotonic() - began < 60


def test_numeric_agrees_with_the_gsm8k_labels(data):
    agreed = []
    for line in (data / "gsm8k/example_model_solutions.jsonl").read_text().splitlines():
        row = json.loads(line)
        answer = row["ground_truth"].rpartition("A:")[2].strip()
        samples = [value for value in row.values() if isinstance(value, dict)]
        agreed += [judge("numeric", s["solution"], answer) is s["is_correct"] for s in samples]
    assert len(agreed) == 5276
    assert sum(agreed) / len(agreed) >= 0.998


@pytest.mark.parametrize(
    ("reply", "answer", "correct"),
    [
        ("the  Beatles.", "Beatles", True),
        ("Answer: **Card Arrival**", "card_arrival", True),
        ("U.S.A.", "usa", True),
        ("December 1972", ("14 December 1972", "December 1972"), True),
        ("<think>Lyon?</think>Paris", "Paris", True),
        ("The answer is Paris.\nI hope this answer is helpful.", "Paris", True),
        (r"\boxed{\text{Paris}}", "Paris", True),
        ("A-", "A", False),
        ("a/b", "b", False),
        ("-x", "x", False),
        ("X-ray", "x ray", True),
        ("Not Paris", "Paris", False),
        ("15", "5", False),
        ("-5", "5", False),
        ("3.14", "314", False),
        ("C", "C#", False),
        ("C", "C++", False),
        ("vitamin", "vitamin A", False),
        ("The", "A", False),
        ("!", "?", False),
    ],
)
def test_exact(reply, answer, correct):
    assert judge("exact", reply, answer) is correct


@pytest.mark.parametrize(
    ("reply", "picks"),
    [
        ("B", "B"),
        ("(b)", "B"),
        ("B. library", "B"),
        ("A library lends books, so the answer is **B**.", "B"),
        ("The answer is a library.", "B"),
        ("The answer is A because it holds money.", "A"),
        (r"\boxed{\text{C}}", "C"),
        ("I would go with option C here.", "C"),
        ("(A) is tempting, but no.\nB", "B"),
        ("Library", "B"),
        ("The answer is B.\n\nThis answer is correct because it lends.", "B"),
        ("Option A is wrong. Option B is right.", "B"),
        ("Option A is wrong.", None),
        ("The correct choice is **B**.", "B"),
        ("The answer is A since it holds money.", "A"),
        (r"The answer is \(B\).", "B"),
        ("The answer is 'B'.", "B"),
        ("**B. library**\n\nExplanation:\nA. bank is wrong\nC. mall is wrong", "B"),
        ("A good question.", None),
        ("The answer is A or B.", None),
        ("(A) bank\n(B) library\n(C) mall", None),
    ],
)
def test_choice(reply, picks):
    question = "Where are books?\n(A) bank\n(B) library\n(C) mall"
    assert [x for x in "ABC" if judge("choice", reply, x, question)] == ([picks] if picks else [])
    assert judge("choice", reply, "library", question) is (picks == "B")


@pytest.fixture(scope="module")
def math():
    verifier = open_task("math")
    yield verifier
    verifier.close()


@pytest.mark.parametrize(
    ("reply", "answer", "correct"),
    [
        ("\\boxed{\\frac{1}{2}}\n\nThis answer is in simplest form.", "0.5", True),
        (r"The roots are \boxed{2} and \boxed{3}.", "2, 3", True),
        (r"The roots are $\boxed{2}$ and $\boxed{3}$.", "3", False),
        (r"\boxed{1}", "3 pi + 1", False),
        (r"So \boxed{0.5}.", r"\frac{1}{2}", True),
        (r"The answer is $\frac{\sqrt{2}}{2}$.", r"\frac{1}{\sqrt2}", True),
        (r"\boxed{(x+1)^2}", "x^2+2x+1", True),
        (r"\boxed{(3, \frac{\pi}{2})}", r"\left( 3, \frac{\pi}{2} \right)", True),
        ("(32 + 42) - 35", "39", True),
        ("(32 + 42) - 35", "35", False),
        (r"\boxed{2}", r"3\sqrt{2}", False),
        (r"<think>\boxed{12}</think> \boxed{31}", "12", False),
    ],
)
def test_math(math, reply, answer, correct):
    assert math.judge(reply, Problem("?", answer)).correct is correct


def test_math_gives_up_on_an_endless_sum_and_recovers():
    from armrag.tasks.symbolic import MathTask

    verifier = MathTask(seconds=3)
    assert verifier.judge(r"\boxed{9^{9^{9^{9}}} + 1}", Problem("?", "7")).correct is None
    assert verifier.judge(r"\boxed{7}", Problem("?", "7")).correct is True
    verifier.close()


def test_a_users_function_is_loaded_by_name_and_given_what_it_asks_for(tmp_path):
    (tmp_path / "house_rules.py").write_text(
        "def both(question, reply, answer): return (question, reply, answer) == ('q', 'r', 'a')\n"
        "def alone(reply): return reply == 'r'\n"
        "def crashes(reply, answer): return 1 / 0\n"
        "def chatty(reply, answer): return 'no'\n"
    )
    assert judge("python:house_rules:both", "<think>x</think>r", "a", "q") is True
    assert judge("python:house_rules:both", "s", "a", "q") is False
    assert judge("python:house_rules:alone", "r", "") is True
    assert judge("python:house_rules:crashes", "r", "a") is None
    assert judge("python:house_rules:chatty", "r", "a") is None
    with pytest.raises(InputError, match="house_rules:absent"):
        open_task("python:house_rules:absent")
