"""The command that `r` reruns in the demo. It needs no torch, and its numbers are synthetic."""

import os
import random
from pathlib import Path

from optui.demo.capture import write_run
from optui.demo.model import STEPS, TOKENS, Behaviour, simulate

METRIC = r"([\d.]+) tokens/s"


def main() -> None:
    print("This workload is synthetic: its times come from a cost model, not from a device.")
    ranks = simulate(Behaviour.under(os.environ), seed=random.getrandbits(32))
    for stage in write_run(Path(os.environ["OPTUI_PROF_DIR"]), ranks):
        print(f"capture: {stage}")
    seconds = (ranks[0][-1].start_us + ranks[0][-1].duration_us) / 1e6
    print(f"{STEPS * TOKENS / seconds * random.gauss(1, 0.01):.1f} tokens/s (synthetic)")


if __name__ == "__main__":
    main()
