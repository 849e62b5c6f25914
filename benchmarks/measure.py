"""Time and peak memory of commands, side by side. Shared by the benchmarks."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

OPTUI = [sys.executable, "-m", "optui"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def cost_of(command: list) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6)


def side_by_side(commands: list[list], repeats: int) -> list[Cost]:
    """Median costs. The commands take turns, after one round that warms the page cache."""
    rounds = [[cost_of(command) for command in commands] for _ in range(repeats + 1)][1:]
    return [
        Cost(statistics.median(c.seconds for c in costs), statistics.median(c.megabytes for c in costs))
        for costs in zip(*rounds, strict=True)
    ]


def settle(terminal) -> None:
    """Wait until the program in the terminal has finished its background work."""
    process = psutil.Process(terminal.process.pid)
    terminal.read(1)
    while process.cpu_percent(interval=1) > 10:
        terminal.read(0.1)
    terminal.read(0.1)


def peak_megabytes(terminal) -> float:
    status = Path(f"/proc/{terminal.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def report(what: str, value: float, limit: float, unit: str = "x") -> None:
    print(f"  {what}: {value:.2f}{unit} (target {limit:g}{unit}: {'met' if value <= limit else 'MISSED'})")


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("work", type=Path, help="folder for the generated captures, which are reused")
    arguments.add_argument("--repeats", type=int, default=5)
    return arguments


def tool(name: str) -> list:
    if not os.environ.get("OPTUI_SAMPLES"):
        sys.exit("Set OPTUI_SAMPLES to the folder that holds captures/ and tools/.")
    return [sys.executable, Path(os.environ["OPTUI_SAMPLES"], "tools", name)]


def scaled_capture(work: Path, kind: str, **sizes: int) -> Path:
    folder = work / "-".join([kind, *(f"{size}{name}" for name, size in sizes.items())])
    if not folder.exists():
        options = [f"--{name}={size}" for name, size in sizes.items()]
        subprocess.run([*tool("scale_capture.py"), kind, folder, *options], check=True)
    return folder
