import pytest


@pytest.fixture
def misjudged(cli, jsonl):
    """The cases of (reply, reference, verdict) on which `grade` gives another verdict."""

    def grade(verifier, cases, **more):
        rows = [{"output": reply, "answer": answer, **more} for reply, answer, _ in cases]
        graded = cli("grade", jsonl("r.jsonl", rows), "--verifier", verifier, "--json").lines
        return [c for c, row in zip(cases, graded, strict=True) if row["correct"] is not c[2]]

    return grade


def test_choice_reads_the_option_that_is_put_forward(misjudged):
    picks = {
        "Antwort:\n\nAntwort: C": "C",
        "Die Antwort ist C.": "C",
        "La respuesta correcta es la B.": "B",
        "Réponse : D": "D",
        "答案是Ｃ。": "C",
        "答案：A": "A",
        "Answer: that rules out C, leaving D": "D",
        "Answer: not (C), but B": "B",
        "Answer: C is wrong, so D": "D",
        "A, B and C are wrong, so it must be D.": "D",
        "I would pick B rather than option C.": "B",
        "It can't be A. I'll go with C.": "C",
        "Answer: B. No, wait, C.": "C",
        "Answer: A, not B": "A",
        "The answer is A rather than B": "A",
        "The answer is blue, because the sky is.": "C",
        "I think it's green.": "B",
        "The answer is not (C).": None,
        "I would rule out option C.": None,
        "Option C can be eliminated.": None,
        "Wrong: C": None,
        "Answer: all but C": None,
        "The answer is B, or maybe C.": None,
        "Antwort: B oder C": None,
        "Neither (A) nor (B).": None,
        "Oranges have vitamin C": None,
        "The answer is not blue.": None,
    }
    cases = [(reply, x, x == pick) for reply, pick in picks.items() for x in "ABCD"]
    colours = ["red", "green", "blue", "grey"]
    assert misjudged("choice", cases, question="Which colour?", choices=colours) == []


def test_exact_keeps_signs_points_and_powers(misjudged):
    same = [
        ("−5", "-5"), ("–5", "-5"), ("－５", "−5"), ("$-5$", "-5"), ("½", "1/2"), ("2½", "2 1/2"),
        ("10⁻³", "10^-3"), ("3·14", "3.14"), ("1990–1995", "1990-1995"), ("5 %", "5%"),
        ("1990 - 1995", "1990–1995"), ("AB−", "AB-"), ("m²", "m2"),
    ]  # fmt: skip
    different = [
        ("–5", "5"), ("−5", "5"), ("-$5", "$5"), ("-.5", ".5"), (".5", "5"), ("-(x+1)", "x+1"),
        ("-∞", "∞"), ("-pi", "pi"), ("10²", "102"), ("2½", "21/2"), ("5 %", "5"), ("AB-", "AB"),
    ]  # fmt: skip
    cases = [(*pair, pair in same) for pair in same + different]
    assert misjudged("exact", cases) == []


def test_math_reads_mixed_numbers_and_units(misjudged):
    same = [
        ("Answer: 3 1/2", "3.5"), ("Answer: 3 1/2", "7/2"), ("3.5", "3 1/2"), ("3½", "3.5"),
        (r"\boxed{-3 1/2}", "-3.5"), (r"\boxed{3\,\tfrac12}", "3.5"), ("−3", "-3"),
        ("The answer is 3 1/2 cups.", "3.5"), ("The answer is 3 and 1/2", "3.5"),
        (r"\boxed{3\frac{1}{2}}", "7/2"), (r"\boxed{2\frac{\pi}{3}}", r"\frac{2\pi}{3}"),
        (r"\boxed{18 \text{ km}}", "18"), (r"\boxed{18\text{ m}}", r"18 \text{ meters}"),
        (r"\boxed{90^\circ}", r"90 \text{ degrees}"),
    ]  # fmt: skip
    different = [
        ("Answer: 3 1/2", "1/2"), ("Answer: 3 1/2", "3/2"), ("Answer: 3 1/2", "31/2"),
        (r"\boxed{-3 1/2}", "-2.5"), (r"\boxed{18 \text{ m}}", r"18 \text{ km}"),
    ]  # fmt: skip
    cases = [(*pair, pair in same) for pair in same + different]
    assert misjudged("math", cases) == []


def test_numeric_compares_units_that_both_state(misjudged):
    same = [
        ("18.0 km", "18"), ("18", "18 km"), ("5 metres", "5 m"), ("5m", "5 Meters"),
        ("18 KM", "18 kilometres"), ("$5", "5 dollars"), ("£5", "5 pounds"), ("5 lbs", "5 pounds"),
        ("40 m²", "40 square metres"), ("40m^2", "40 sq m"), ("60 mph", "60 miles per hour"),
        ("20°", "20 °C"), ("20 degrees Celsius", "20°C"), ("She ran 18 in total", "18 km"),
        ("$18$", "18 km"), ("$12 per hour", "$12"), ("5 km a day", "5 km"), ("3 hrs", "3 h"),
        ("The answer is 2 hours, or 120 minutes.", "2 hours"), ("5 cc", "5 ml"),
        ("five metres", "5 m"), ("18 m", ["18 km", "18 m"]), ("7 pupils", "7 children"),
    ]  # fmt: skip
    different = [
        ("18 m", "18 km"), ("18m", "18km"), (r"\boxed{18 \text{ miles}}", "#### 18 km"),
        ("5 kg", "5 g"), ("€5", "$5"), ("5 cents", "$5"), ("40 m", "40 m²"), ("5 mW", "5 MW"),
        ("60 km/h", "60 mph"), ("60 km/h", "60 km"), ("9 m/s", "9 m/s²"), ("20 °F", "20 °C"),
        ("three hours", "3 minutes"), ("$12 a day", "$12 per hour"), ("25%", "25 kg"),
        ("The answer is 18 km or 20 km.", "18"), ("The answer is 3 hours 20 minutes.", "3"),
    ]  # fmt: skip
    cases = [(*pair, pair in same) for pair in same + different]
    assert misjudged("numeric", cases) == []
