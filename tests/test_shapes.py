"""Solution shapes, and their groups' names."""

import ast
import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armrag import Problem
from armrag.tasks.shapes import likeness, shape_of

NAMES = dict(zip("+-*/", ("sum", "difference", "product", "quotient"), strict=True))
BILL = "She buys 4 bags at $2 and a $12 roast, and gets 10% off. What does she pay?"


def shape(rationale, question="", answer=""):
    return shape_of(Problem(question, answer, rationale))


def operations(text):
    parts = shape(text).parts
    return "".join(sign * int(parts.get(name, 0)) for sign, name in NAMES.items())


@pytest.mark.parametrize(
    "text",
    [
        "<<4*2=8>>8, <<8+12=20>>20, <<20*.10=2>>2, so <<20-2=18>>18\n#### 18",
        "Bags: 4 bags x $2 per bag = $8.\n$8 + $12 = $20.\n10% of $20 = $2\n$20 \u2212 $2 = $18",
        r"\[4 \times 2 = 8\] \[8 + 12 = 20\] \[20 \cdot 0.1 = 2\] \(20 - 2 = \boxed{18}\)",
        "**Total** = 4 * 2 + 12 = 8 + 12 = 20\nSaving = 0.1 * 20\nSaving = 2\nBill = 20 - 2",
        "4 times 2 equals 8. 8 plus 12 equals 20. 20 times 0.1 equals 2, and 20 minus 2 equals 18.",
        "(4*2+12) - (4*2+12)*0.1",
        r"$(4 \times 2 + 12) \times (1 - \frac{10}{100}) = 18$",
        "(4 * 2 + 12) * 0.9 = 18",
    ],
)
def test_one_method_has_one_name_however_it_is_written(text):
    assert shape(text, BILL).group == "a discount on a sum of products"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("120 pages / 4 pages/hour = 30 hours", "/"),
        ("A 5-year-old works 9-5. 1,200 + 300 = 1,500", "+"),
        ("3 * 4 + 5 = 12 + 5 = 17. Again, 3 * 4 + 5 = 17.", "+*"),
        ("16 * 2 = 32 and 8 * 4 = 32", "**"),
        (r"\frac{30 - 6}{4} = 6", "-/"),
        ("2**10 + 1 = 1025", "+"),
        ("2(3 + 4) = 14", "+*"),
        ("1 / 0 = 2, then 3 + 4 = 7", "+"),
    ],
)
def test_operations_are_counted_once(text, wanted):
    assert operations(text) == wanted


def test_prose_gives_the_operations_of_gsm8ks_marks(data):
    lines = (data / "gsm8k/train.jsonl").read_text().splitlines()[:300]
    same = 0
    for text in (json.loads(line)["answer"] for line in lines):
        marked = Counter("".join(re.findall(r"<<([^=]*)=", text)))
        same += operations(re.sub("<<.*?>>", "", text)) == "".join(s * marked[s] for s in NAMES)
    assert same > 210  # many solutions leave a step unmarked


def test_a_query_keeps_its_skeleton_under_other_values_and_aliases():
    one = shape('SELECT c.name FROM city AS c WHERE c.size > 5 AND c.state = "ohio"')
    same = shape("Try:\n```sql\nselect name from CITY where size > 9 and state = 'utah';\n```")
    other = shape("SELECT name FROM city WHERE size = (SELECT max(size) FROM city)")
    assert one == same
    assert one.group == "a lookup"
    assert other.group == "a lookup at an extreme"
    assert 0 < likeness([one.parts], [other.parts])[0, 0] < 0.5
    query = "SELECT count(*) FROM a JOIN b ON a.x = b.x GROUP BY a.y ORDER BY 1 DESC LIMIT 1"
    assert shape(query).group == "a count across a join by group for the top rows"


def test_a_program_keeps_its_shape_under_other_names():
    one = shape("def f(xs):\n    for x in xs:\n        if x > 1:\n            return x")
    same = "```python\ndef g(a):\n  for b in a:\n    if b > 7:\n      return b\n```"
    assert one == shape(same)
    assert one.group == "a loop with a condition"
    assert shape("def f(n):\n    return n and n * f(n - 1)").group == "a recursion"


def test_labels_and_prose_fall_back_to_words():
    assert shape("", answer="lost_card").group == "lost_card"
    assert shape("Select the one that fits, as all birds have wings.").group == "reasoning in words"
    assert shape("Select the card from wallet, 24/7.", answer="lost card").group == "lost card"
    assert shape("", answer="12").group == "no working"


def test_likeness_is_the_multiset_jaccard():
    found = likeness([{"a": 2, "b": 1}], [{"a": 1, "c": 1}, {"a": 2, "b": 1}, {"d": 1}])
    assert found.tolist() == [[0.25, 1, 0]]


PIECES = [*"+-*/^()=%x$ \n.,{}", "1", "0", "99", "2.5", "²", "٣", "a", "\\frac", "<<", ">>", "def "]


@given(st.lists(st.sampled_from([*PIECES, "SELECT ", "FROM ", "t.*", "\0"]), max_size=30))
def test_any_text_has_a_shape(pieces):
    found = shape("".join(pieces), "10%")
    assert found.group
    assert likeness([found.parts], [found.parts])[0, 0] == pytest.approx(1)


@given(
    st.recursive(
        st.integers(1, 999).map(str),
        lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map(
            lambda parts: "({} {} {})".format(*parts)
        ),
        max_leaves=8,
    )
)
def test_an_expression_has_pythons_count_of_operations(text):
    wanted = sum(isinstance(node, ast.BinOp) for node in ast.walk(ast.parse(text)))
    assert len(operations(text)) == wanted


def test_each_number_has_its_uses():
    working = "4 * 2 = 8. 8 + 12 = 20. 20 * 0.9 = 18."
    uses = shape_of(Problem("With 10% off?", "18", working)).uses
    assert uses[4] == {"product": 1, "then sum": 1}
    assert uses[12] == {"sum": 1, "then product": 1}
    assert uses[0.1] == {"discount": 1}


def test_calls_are_grouped_by_their_tools_whatever_their_values():
    paris, oslo = (json.dumps({"name": "weather", "arguments": {"city": e}}) for e in "PO")
    assert shape(paris) == shape(oslo)
    assert shape(paris).group == "weather"
