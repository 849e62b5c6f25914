"""Measure the bench's check: the share of wrong kernels that it catches, and the right ones that it fails.

    python benchmarks/mutations.py [--seeds 100] [--mutants 40] [--verbose]

It needs torch and Triton, and runs the kernels in the interpreter. It exits with 1 if a target is missed.

A mutant is a generated kernel with one small change. One that crashes is not counted, since no check is
needed to find it. One that passes is run beside the original on data that the check never uses. If they
agree there within two roundings, the change was harmless and is not counted either. Otherwise it was missed.
"""

import argparse
import ast
import os
import random
import signal
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch
import triton  # noqa: F401 (imported once here, and not again in each child)

from optui.bench.worker import executor
from optui.bench.worker.devices import open_device
from optui.bench.worker.preparing import GeneratedArm
from optui.bench.worker.session import Session

ROOT = Path(__file__).resolve().parents[1]
LEAST_CAUGHT = 0.95
KERNELS = [
    ("attention", "dtype=bf16 heads=1 queries=20 keys=43 head_dim=24 mask=none block_n=16"),
    ("masked_softmax", "dtype=bf16 heads=1 queries=3 keys=1030 mask=off log=on block=1024 block_rows=4"),
    ("masked_softmax", "dtype=fp16 heads=1 queries=7 keys=70"),
    ("add_rmsnorm", "dtype=bf16 tokens=7 hidden=200 block_rows=4"),
    ("layernorm", "dtype=fp32 tokens=7 hidden=250"),
    ("matmul_gelu", "dtype=fp16 m=20 n=24 k=130 block_k=128 activation=silu"),
    ("swiglu", "dtype=bf16 tokens=7 intermediate=136"),
    ("rotary", "dtype=fp32 tokens=7"),
]
HANDWRITTEN = [(str(ROOT / "examples" / "bench_custom.py"), "tokens=1 vocabulary=1100 BLOCK=2048")]
"""Right kernels that no generator wrote. They are checked with each seed, and not mutated."""
SWAPS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add],
    ast.Div: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.Lt: [ast.LtE],
    ast.GtE: [ast.Gt],
}
CALLS = {"exp2": "exp", "rsqrt": "sqrt", "max": "min", "sum": "max", "maximum": "minimum", "log": "log2"}
CAUGHT, MISSED, HARMLESS, CRASHED = "caught", "missed", "harmless", "crashed"
OUTCOMES = [CAUGHT, MISSED, HARMLESS, CRASHED]


def replacements(node):
    """What a slip of the pen could have put in the place of this expression."""
    if isinstance(node, ast.BinOp):
        yield from (ast.BinOp(node.left, op(), node.right) for op in SWAPS.get(type(node.op), ()))
        if isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div | ast.BitAnd):
            yield node.left
    elif isinstance(node, ast.Compare):
        yield from (
            ast.Compare(node.left, [op()], node.comparators) for op in SWAPS.get(type(node.ops[0]), ())
        )
    elif isinstance(node, ast.Constant) and type(node.value) is int and node.value > 1:
        yield ast.Constant(node.value - 1)
    elif isinstance(node, ast.Constant) and type(node.value) is float:
        yield from (ast.Constant(value) for value in (node.value * 1.05, node.value * 10) if value)
    elif isinstance(node, ast.Call):
        name = getattr(node.func, "attr", None) or node.func.id
        if name in CALLS:
            yield ast.Call(ast.Attribute(node.func.value, CALLS[name]), node.args, node.keywords)
        elif name == "where":
            yield node.args[1]
        elif name == "float":
            yield ast.Constant(0.0)
        elif name == "range":
            start, stop, step = node.args
            yield ast.Call(node.func, [start, ast.BinOp(stop, ast.Sub(), step), step], [])
        elif name == "load" and node.keywords:
            yield ast.Call(node.func, node.args, [node.keywords[0], ast.keyword("other", ast.Constant(1))])


def mutants(source):
    """Each as its source and its changed line."""
    lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        line = lines[node.lineno - 1] if isinstance(node, ast.expr) else ""
        # These lines only round as a device does, and are not in a device's kernel.
        if not line or "bitcast" in line:
            continue
        for other in replacements(node):
            changed = f"{line[: node.col_offset]}({ast.unparse(other)}){line[node.end_col_offset :]}"
            yield "\n".join([*lines[: node.lineno - 1], changed, *lines[node.lineno :], ""]), changed.strip()


def opened(kernel, folder):
    name, text = kernel
    session = Session(name, open_device("interpret"), folder)
    return session, dict(word.split("=") for word in text.split())


def unseen_data(inputs):
    """Heavy tails, at scales and offsets that the check does not use."""
    for scale in (1e-3, 0.05, 1, 7, 400):
        for offset in (-20, 0, 3):
            yield [
                ((torch.randn(x.shape) * torch.randn(x.shape).mul(0.5).exp() + offset) * scale).to(x.dtype)
                if x.is_floating_point()
                else x
                for x in inputs
            ]


def differs(got, wanted):
    step = max(torch.finfo(wanted.dtype).eps, 1e-5)
    got, wanted = got.double(), wanted.double()
    allowed = 2 * step * wanted.abs().amax(-1, keepdim=True) + 1e-7
    return bool((wanted.isfinite().all(-1, keepdim=True) & ~((got - wanted).abs() <= allowed)).any())


def judge(case, settings, original, source):
    """In a child process, which a wild address may kill."""
    imported = executor.import_source
    executor.import_source = lambda _, folder: imported(source, folder)
    mutant = GeneratedArm(case, settings)
    if case.checker.check(mutant.guarded)[1] or mutant.facts.get("problem"):
        return CAUGHT
    for inputs in unseen_data(case.inputs):
        if any(map(differs, mutant.guarded(inputs), original.guarded(inputs))):
            return MISSED
    return HARMLESS


def in_child(work):
    if not (pid := os.fork()):
        signal.alarm(60)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        try:
            os._exit(10 + OUTCOMES.index(work()))
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return OUTCOMES[code - 10] if code >= 10 else CRASHED


def measure(kernel, seeds, most_mutants):
    """The outcome and the changed line of each mutant, and what was said against the right kernel."""
    with tempfile.TemporaryDirectory() as folder:
        session, knobs = opened(kernel, folder)
        failures = []
        for seed in range(seeds):
            torch.manual_seed(seed)
            session._cases.clear()
            if problem := session.check("custom" if session.file else "fused", knobs)["problem"]:
                failures.append(f"seed {seed}: {problem}")
        if session.file:
            return [], failures
        case, settings, _ = session._case(knobs)
        original = GeneratedArm(case, settings)
        (generated,) = original.program.kernels
        chosen = list(mutants(generated.source))
        random.Random(0).shuffle(chosen)
        outcomes = [
            (in_child(partial(judge, case, settings, original, source)), line)
            for source, line in chosen[:most_mutants]
        ]
    return outcomes, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=100, help="for each right kernel")
    parser.add_argument("--mutants", type=int, default=40, help="at most, for each kernel")
    parser.add_argument("--verbose", action="store_true", help="also list the harmless mutants")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    counts, failed = Counter(), 0
    work = partial(measure, seeds=options.seeds, most_mutants=options.mutants)
    kernels = KERNELS + HANDWRITTEN
    with ProcessPoolExecutor(min(os.cpu_count(), len(KERNELS)), get_context("fork")) as pool:
        for (name, text), (outcomes, failures) in zip(kernels, pool.map(work, kernels), strict=True):
            own = Counter(outcome for outcome, _ in outcomes)
            counts, failed = counts + own, failed + len(failures)
            print(
                f"{Path(name).name} {text}: {', '.join(f'{own[each]} {each}' for each in OUTCOMES)}",
                flush=True,
            )
            for outcome, line in outcomes:
                if outcome == MISSED or (options.verbose and outcome == HARMLESS):
                    print(f"  {outcome}: {line}")
            for failure in failures:
                print(f"  the right kernel failed with {failure}")
    wrong = counts[CAUGHT] + counts[MISSED]
    share = counts[CAUGHT] / max(wrong, 1)
    print(f"Caught {counts[CAUGHT]} of {wrong} wrong kernels: {share:.1%}. The target is {LEAST_CAUGHT:.0%}.")
    print(f"Not counted: {counts[HARMLESS]} harmless changes, and {counts[CRASHED]} that crashed.")
    print(f"Failed {failed} of {len(kernels) * options.seeds} checks of right kernels. The target is 0.")
    sys.exit(share < LEAST_CAUGHT or failed > 0)


if __name__ == "__main__":
    main()
