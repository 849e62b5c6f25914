"""Check, tune and time the bench workloads on a GPU, and hold the results against optui's speed targets.

    python benchmarks/gpu_bench.py [--json FILE] [WORKLOAD...]

It needs this checkout, torch and Triton, and transformers for the patched model. Tuning gives way first,
and then whole cases, so that it ends within --seconds.
It exits with 1 if a kernel is wrong or fails, and with 2 if a target is missed or not measured.
"""

import argparse
import importlib.util
import json
import os
import random
import runpy
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.gpu_cases import CASES, DECODE, MEMORY_BOUND, MODEL, MODEL_TOKENS
from optui.bench.exporting import unmeasured_module
from optui.bench.ir.arms import arms_on
from optui.bench.ir.cost import least_bytes, matrix_flops
from optui.bench.ir.workloads import built_in
from optui.errors import OptuiError

ROUNDS = 7
SECONDS_TO_MEASURE = 15
"""Kept back for each memory-bound case still to come: mostly torch.compile's share."""


def interleaved(session, entries, rounds):
    """Timing samples of each named (arm, knobs), taken in shuffled turns."""
    samples = {name: [] for name in entries}
    for turn in range(rounds):
        for name in random.Random(turn).sample(list(entries), len(entries)):
            samples[name].append(session.sample(*entries[name])["time_us"])
    return samples


def checked(session, arm, knobs):
    from optui.bench.worker.serve import describe_failure

    try:
        return session.check(arm, knobs)
    except Exception as error:
        return {"correct": None, "problem": describe_failure(error)}


def tune(session, case, deadline):
    """The best knobs found, how many were tried, and those that gave wrong results."""
    entries, wrong, tried = {0: ("fused", {})}, [], 0
    for knobs in MEMORY_BOUND[case]:
        if time.monotonic() > deadline:
            break
        tried += 1
        facts = checked(session, "fused", knobs)
        if facts["correct"]:
            entries[tried] = "fused", knobs
        else:
            print(f"  {knobs}: {facts['problem']}")
            if facts["correct"] is False:
                wrong.append(knobs)
    samples = interleaved(session, entries, 3)
    return entries[min(samples, key=lambda key: median(samples[key]))][1], tried, wrong


def measure(session, case, seconds_to_tune):
    device, workload = session.device.name, session.workload
    graph = workload.graph(workload.configure(case.knobs, device)[0])
    wanted = [
        arm for arm in arms_on(device, False) if case in MEMORY_BOUND or arm in ("eager", "fused", "best")
    ]
    entries = {arm: (arm, case.knobs) for arm in wanted}
    arms = {arm: dict(checked(session, *entry)) for arm, entry in entries.items()}
    result = {"arms": arms, "bytes": least_bytes(graph), "flops": matrix_flops(graph), "wrong_knobs": []}
    if not session.device.accelerated:
        return result
    if case in MEMORY_BOUND and arms["fused"]["correct"]:
        knobs, result["tried"], result["wrong_knobs"] = tune(
            session, case, time.monotonic() + seconds_to_tune
        )
        # Measured again below: the best of several noisy figures flatters itself.
        entries["tuned"] = "fused", knobs
        arms["tuned"] = checked(session, "fused", knobs) | {"knobs": knobs}
    right = {arm: entry for arm, entry in entries.items() if arms[arm]["correct"]}
    for arm, samples in interleaved(session, right, ROUNDS).items():
        arms[arm] |= {"median_us": median(samples), "samples_us": samples}
    return result


def measure_model(device, folder, sizes=MODEL, tokens=MODEL_TOKENS):
    """As examples/patch_model.py does it, with the default kernels."""
    import torch

    example = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "patch_model.py"))
    with torch.device(device.place):
        model, ids = example["random_model"]("qwen2", **sizes).bfloat16(), torch.randint(256, tokens)
    modules = {}
    for name, (workload, knobs) in example["exports_for"](model.config, ids.numel()).items():
        texts = {knob: str(value) for knob, value in knobs.items()}
        path = Path(folder) / f"{name}.py"
        path.write_text(unmeasured_module(built_in(workload), texts, "cuda", "fused").text, encoding="utf-8")
        modules[name] = example["load"](path)
    errors, times = example["compare"](model.eval(), modules, ids)
    print(f"patched model: errors {errors}, milliseconds {times}", flush=True)
    is_right = errors["patched"] <= 2 * errors["original"]
    return {
        "correct": is_right,
        "speedup": times["original"] / times["patched"] if times and is_right else None,
    }


def show(case, result):
    print(case)
    for arm, facts in result["arms"].items():
        line = facts["problem"] or f"error {facts['max_error']:.1e}"
        if us := facts.get("median_us"):
            rate = (
                f"{result['flops'] / us / 1e6:6.0f} TFLOP/s"
                if result["flops"]
                else f"{result['bytes'] / us / 1e3:6.0f} GB/s"
            )
            spread = f"{min(facts['samples_us']):.1f}..{max(facts['samples_us']):.1f}"
            line = (
                f"{us:9.1f} us ({spread}) {rate}  {line}  {facts.get('knobs') or facts.get('chosen') or ''}"
            )
        print(f"  {arm:9} {line}", *facts.get("remarks", ()), flush=True)


def targets(report, cases):
    """Each target's name, the figure reached (None if it was not measured), and the least that meets it."""

    def us(case, arm):
        return report["workloads"].get(str(case), {}).get("arms", {}).get(arm, {}).get("median_us")

    def speedup(among, arm, over):
        pairs = [(us(case, over), us(case, arm)) for case in among]
        return geometric_mean(slow / fast for slow, fast in pairs) if all(map(all, pairs)) else None

    def share_of_copy(case, arm):
        time_us = us(case, arm)
        return time_us and report["workloads"][str(case)]["bytes"] / time_us / 1e3 / report["copy_gb_per_s"]

    bound = [case for case in cases if case in MEMORY_BOUND]
    rows = [(f"{case}: share of copy", share_of_copy(case, "tuned"), 0.9) for case in bound]
    if bound:
        rows.append(
            ("memory-bound: geometric mean over torch.compile", speedup(bound, "tuned", "compiled"), 1.1)
        )
    rows += [
        (f"{case}: share of copy", share_of_copy(case, "best"), 0.75) for case in cases if case in DECODE
    ]
    rows += [(f"{case}: best over eager", speedup([case], "best", "eager"), 0.97) for case in cases]
    if "model" in report:
        rows.append(("the patched model over the original", report["model"].get("speedup"), 1.15))
    return rows


def measure_cases(device, cases, deadline, folder, report):
    from optui.bench.worker.session import Session

    for place, case in enumerate(cases):
        # The memory-bound cases come last, and the others leave them their time.
        to_come = sum(later in MEMORY_BOUND for later in cases[place + 1 :])
        spare = (
            deadline - time.monotonic() - SECONDS_TO_MEASURE * (1 if case in MEMORY_BOUND else to_come + 1)
        )
        if spare < 0:
            print(f"{case}: skipped, for lack of time")
            continue
        session = Session(case.workload, device, folder)
        report["versions"] = session.describe()["versions"]
        try:
            result = measure(session, case, (spare - SECONDS_TO_MEASURE * to_come) / (to_come + 1))
        except RuntimeError as error:  # What has been measured so far is still worth reporting.
            result = {"arms": {"all": {"correct": None, "problem": str(error)}}, "wrong_knobs": []}
        report["workloads"][str(case)] = result
        show(case, result)
        session.release()
        if not session.recover(out_of_memory=False):
            print("The device has faulted, so nothing more can be measured.")
            break


def run(device, names, seconds, folder):
    """The whole report, and the exit status. With no `names`, every case and the patched model."""
    import torch

    started = time.monotonic()
    cases = [case for case in CASES if case.workload in (names or [case.workload])]
    cases = [case for case in cases if device.accelerated or not case.changes]
    report = {"device": device.describe()["title"], "workloads": {}}
    if device.accelerated:
        report["copy_gb_per_s"] = device.copy_bandwidth()
        report["bf16_tflop_per_s"] = device.matmul_rate(torch.bfloat16)
        print(
            f"{report['device']}: copy {report['copy_gb_per_s']:.0f} GB/s, "
            f"bf16 matmul {report['bf16_tflop_per_s']:.0f} TFLOP/s"
        )
    if device.name == "cuda" and not names:
        report["model"] = {"problem": "transformers is not installed"}
        try:
            if importlib.util.find_spec("transformers"):
                report["model"] = measure_model(device, folder)
        except Exception as error:
            report["model"] = {"correct": False, "problem": repr(error)}
        if "problem" in report["model"]:
            print(f"patched model: {report['model']['problem']}")
    measure_cases(device, cases, started + seconds, folder, report)
    status = 2 if len(report["workloads"]) < len(cases) else 0
    if device.accelerated:
        report["targets"] = []
        print("\n  figure  target")
        for title, figure, least in targets(report, cases):
            verdict = "not measured" if figure is None else "met" if figure >= least else "MISSED"
            print(f"{'-' if figure is None else f'{figure:.3f}':>8}{least:8.3f}  {verdict:13}{title}")
            report["targets"].append({"target": title, "figure": figure, "least": least})
            if verdict != "met":
                status = 2
    for result in report["workloads"].values():
        # A candidate that best left out was wrong or failed.
        if result["wrong_knobs"] or any(
            not arm["correct"] or arm.get("remarks") for arm in result["arms"].values()
        ):
            status = 1
    if report.get("model", {}).get("correct") is False:
        status = 1
    report["seconds"] = time.monotonic() - started
    print(f"Took {report['seconds']:.0f} s.")
    return report, status


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", help="only the cases of these")
    parser.add_argument("--device", choices=["cuda", "npu", "interpret"], default="cuda")
    parser.add_argument("--seconds", type=float, default=420)
    parser.add_argument("--json", type=Path, help="also save every figure here")
    options = parser.parse_args()
    os.environ["TRITON_INTERPRET"] = "1" if options.device == "interpret" else "0"
    from optui.bench.worker.devices import open_device

    try:
        names = [built_in(name).name for name in options.workloads]
        with tempfile.TemporaryDirectory() as folder:
            report, status = run(open_device(options.device), names, options.seconds, folder)
    except OptuiError as error:
        sys.exit(str(error))
    if options.json:
        options.json.write_text(json.dumps(report, indent=1))
    sys.exit(status)


if __name__ == "__main__":
    main()
