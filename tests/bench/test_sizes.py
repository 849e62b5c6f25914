"""Arithmetic on varying sizes, against the same arithmetic on numbers."""

from itertools import product

import pytest

from optui.bench.ir.sizes import SizeUnknown, ceil_div, surely_below, usual, varying

FORMULAS = [
    lambda a, b: a * b * 128 // (a * 32),
    lambda a, b: (a - 1) * b * 4 + (b - 1) * 4 + 3,
    lambda a, b: ceil_div(a * 4, 64) * ceil_div(b, 3) * 2,
    lambda a, b: b // 64 * 64 - a * 0,
    lambda a, b: 7 - a % (b * 2),
    lambda a, b: a * b * 4,
    lambda a, b: 4,
]
VALUES = list(product([1, 2, 63, 64, 130], repeat=2))
A, B = varying("a", 5), varying("b", 300)


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_text_has_the_value_at_every_size(formula):
    assert usual(formula(A, B)) == formula(5, 300)
    for a, b in VALUES:
        assert eval(f"9000 // {formula(A, B) * 2 + 1}") == 9000 // (formula(a, b) * 2 + 1)


def test_only_what_holds_at_every_size_is_sure():
    for first, second in product(FORMULAS, repeat=2):
        if surely_below(first(A, B), second(A, B)):
            assert all(first(a, b) < second(a, b) for a, b in VALUES)
    assert FORMULAS[1](A, B) < A * B * 4
    with pytest.raises(SizeUnknown):
        min(A, B)
