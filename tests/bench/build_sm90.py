"""Builds kernels for sm_90 and prints what they use. A process of its own, as the tests' one interprets."""

import json
import re
import sys
from pathlib import Path

from optui.bench.codegen.program import lower
from optui.bench.ir.graph import Graph
from optui.bench.ir.settings import BenchSettings
from optui.bench.worker import resources

if __name__ == "__main__":
    found = {}
    for name, (graph, knobs) in json.load(sys.stdin).items():
        program = lower(Graph.from_json(graph), BenchSettings.of(**knobs))
        found[name] = []
        for step in filter(lambda step: step.kernel, program.steps):
            built = resources.build_for_sm90(program, step, Path(sys.argv[1]))
            used = resources.usage(built)
            used["problem"] = resources.launch_problem(used, step.kernel.warps)
            used["least_shared"] = step.kernel.least_shared
            pattern = r"\b(?:[ls][dt]\.global|cp\.async\.(?:cg|bulk)|wgmma\.mma_async)[.\w]*"
            found[name].append(used | {"instructions": sorted(set(re.findall(pattern, built.asm["ptx"])))})
    json.dump(found, sys.stdout)
