from random import Random

import fuzz
import pytest


@pytest.mark.parametrize("target", fuzz.TARGETS.values())
def test_a_short_fuzz(target):
    for number in range(300):
        target(Random(number))
