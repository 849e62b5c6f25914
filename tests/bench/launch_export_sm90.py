"""Launches exported modules through the real compiler. Prints each kernel, its spills and its problem."""

import runpy
import sys

import torch
import triton
from launch_sm90 import DRIVER

from optui.bench.worker import resources

if __name__ == "__main__":
    triton.runtime.driver.set_active(DRIVER)
    run = triton.JITFunction.run

    def reported(self, *arguments, **options):
        used = resources.usage(run(self, *arguments, **options))
        print(self.__name__, used["spill_bytes"], resources.launch_problem(used, options["num_warps"]))

    triton.JITFunction.run = reported
    for path in sys.argv[1:]:
        module = runpy.run_path(path)
        sizes = module["_TEST_SIZES"][1]  # Odd sizes take the most registers.
        shapes = [(dtype, [sizes.get(n, n) for n in shape]) for dtype, shape, _ in module["_INPUTS"]]
        module["_launch"](*(torch.empty(shape, dtype=dtype) for dtype, shape in shapes), **sizes)
