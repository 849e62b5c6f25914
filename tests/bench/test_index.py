import itertools
import random

from optui.bench.codegen.index import Index, Var, flatten, unflatten


def test_simplified_indices_keep_their_values_and_their_bounds():
    pick = random.Random(0)
    for _ in range(1500):
        a, b = Var("a", pick.randint(1, 9)), Var("b", pick.randint(1, 9))
        factors, constant = [pick.choice([0, 1, 2, 3, 4, 6, 8, 12]) for _ in "ab"], pick.randint(-9, 9)
        index = Index.of(a) * factors[0] + Index.of(b) * factors[1] + constant
        digits = [
            (pick.choice([1, 2, 3, 4, 6]), pick.choice([1, 2, 3, 4, 12])) for _ in range(pick.randint(1, 2))
        ]
        for step, base in digits:
            index = index.digit(step, base)
        code = compile(str(index), "index", "eval")
        for x, y in itertools.product(range(a.size), range(b.size)):
            if (value := x * factors[0] + y * factors[1] + constant) >= 0:
                for step, base in digits:
                    value = value // step % base
                assert eval(code, {"a": x, "b": y}) == value
                assert index.low <= value <= index.high


def test_splitting_and_rejoining_cancels():
    row, column = Index.of(Var("row", 15)), Index.of(Var("col", 64))
    flat = row * 64 + column
    assert list(map(str, unflatten(flat, (3, 5, 64)))) == ["(row // 5)", "(row % 5)", "col"]
    assert flatten(unflatten(flat, (3, 5, 4, 16)), (3, 5, 4, 16)) == flat
