"""Every finding on two real captures, worked out again from the raw rows with no code of optui's."""

import csv
import gzip
import json
from bisect import bisect_right
from statistics import fmean

import pytest


def covered(spans):
    total = reach = 0
    for start, length in sorted(spans):
        total += max(0, start + length - max(start, reach))
        reach = max(reach, start + length)
    return total


def fusion_stake(tasks, kinds):
    """`tasks` are (type, μs) in order. Each occurrence could shrink to its slowest part."""
    windows = (tasks[at : at + len(kinds)] for at in range(len(tasks)))
    found = [[time for _, time in window] for window in windows if [kind for kind, _ in window] == kinds]
    return sum(sum(times) - max(times) for times in found)


def stakes(cli_json, *arguments):
    rows = cli_json("advise", *arguments)["rows"]
    return {(row["rule"], row["finding"].split()[0]): row["at_stake_us"] for row in rows}


def test_qwen3_training(samples, cli_json):
    folder = samples / "captures/pt-qwen3-train-4rank"

    def table(rank, name):
        with (folder / f"rank_{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT" / name).open() as file:
            return list(csv.DictReader(file))

    rows = sorted(table(0, "kernel_details.csv"), key=lambda row: float(row["Start Time(us)"]))
    steps = [table(rank, "step_trace_time.csv")[0] for rank in range(4)]
    own_work = [float(step["Computing"]) + float(step["Free"]) for step in steps]

    def time(row):
        return float(row["Duration(us)"])

    def not_in(pipe, kind, core):
        own = [row for row in rows if (row["Type"], row["Accelerator Core"]) == (kind, core)]
        return sum(time(row) * (1 - float(row[f"{pipe}_ratio"])) for row in own)

    slow = [time(row) for row in rows if row["Input Shapes"] == '"4096,1024;4096,3072"']
    peak_flops_per_us = 20 * 2 * 16**3 * 1500  # A 910B4: cores, operations per cycle, MHz.
    spans = [(float(row["Start Time(us)"]), time(row)) for row in rows]
    chain = ["Slice", "RmsNorm", "Slice", "RmsNorm", "Cos", "Mul", "Cast", "Sin", "Mul", "Cast"]
    expected = {
        ("host-bound", "The"): max(map(sum, spans)) - spans[0][0] - covered(spans),
        ("slow-rank", "Rank"): own_work[3] - fmean(own_work),
        ("limiting-pipe", "FlashAttentionScoreGrad"): not_in(
            "aic_fixpipe", "FlashAttentionScoreGrad", "MIX_AIC"
        ),
        ("limiting-pipe", "FlashAttentionScore"): not_in("aiv_vec", "FlashAttentionScore", "MIX_AIC"),
        ("limiting-pipe", "Add"): not_in("aiv_vec", "Add", "AI_VECTOR_CORE"),
        ("limiting-pipe", "MatMulV3"): not_in("aic_mac", "MatMulV3", "AI_CORE"),
        ("limiting-pipe", "RmsNormGrad"): not_in("aiv_vec", "RmsNormGrad", "MIX_AIV"),
        ("fusible-sequence", "Slice"): fusion_stake([(row["Type"], time(row)) for row in rows], chain),
        ("matmul-rate", "MatMulV3"): sum(slow) - len(slow) * 2 * 4096 * 1024 * 3072 / peak_flops_per_us,
    }
    # The capture names no chip; one is given so that the rules about peaks run too.
    assert stakes(cli_json, folder, "--soc", "Ascend910B4") == pytest.approx(expected, rel=2e-3)


def test_qwen_on_an_h100(samples, cli_json):
    (file,) = (samples / "captures/kineto-h100-qwen").glob("*.json.gz")
    events = json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]

    def of(*categories):
        return sorted((each for each in events if each.get("cat") in categories), key=lambda each: each["ts"])

    operators = of("cpu_op")
    starts = [each["ts"] for each in operators]
    launched = {each["args"]["correlation"]: each["ts"] for each in of("cuda_runtime", "cuda_driver")}

    def launcher(kernel):
        at = launched.get(kernel["args"]["correlation"], 0)
        around = (
            each for each in operators[: bisect_right(starts, at)][::-1] if each["ts"] + each["dur"] > at
        )
        return next(around, {"name": ""})["name"].removeprefix("aten::")

    tasks = [(launcher(kernel), kernel["dur"]) for kernel in of("kernel")]
    rotary = ["mul", "neg", "cat", "mul", "add", "mul", "neg", "cat", "mul", "add", "copy_", "copy_", "copy_"]
    norm = ["add", "copy_", "pow", "mean", "add", "rsqrt", "mul", "copy_", "mul"]
    assert stakes(cli_json, file) == pytest.approx(
        {
            ("fusible-sequence", "mul"): fusion_stake(tasks, rotary),
            ("fusible-sequence", "add"): fusion_stake(tasks, norm),
            ("conversions", "Conversions"): sum(time for kind, time in tasks if kind == "copy_"),
        },
        rel=2e-3,
    )
