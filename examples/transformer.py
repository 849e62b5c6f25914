"""A small transformer that profiles itself and prints its speed: a real workload to try optui on.

    optui watch ./prof -- python examples/transformer.py
    optui run --set OMP_NUM_THREADS=1 --metric '([0-9.]+) tokens/s' --higher-is-better \\
        -- python examples/transformer.py

It needs PyTorch, and uses an Ascend NPU, a CUDA GPU or the CPU, whichever is there. The weights and tokens
are random; the timings are real.
"""

import argparse
import importlib
import importlib.util
import os
import time

import torch
from torch import nn
from torch.nn import functional

VOCABULARY = 4096
HEAD_WIDTH = 64


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.gate_and_up, self.down = nn.Linear(width, 6 * width), nn.Linear(3 * width, width)

    def forward(self, hidden):
        heads = self.qkv(self.attention_norm(hidden)).unflatten(-1, (3, -1, HEAD_WIDTH))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        hidden = hidden + self.mix(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(self.mlp_norm(hidden)).chunk(2, dim=-1)
        return hidden + self.down(functional.silu(gate) * up)


def build_model(layers, width):
    stack = [Layer(width) for _ in range(layers)]
    return nn.Sequential(
        nn.Embedding(VOCABULARY, width), *stack, nn.LayerNorm(width), nn.Linear(width, VOCABULARY)
    )


def find_device():
    if importlib.util.find_spec("torch_npu") and importlib.import_module("torch_npu").npu.is_available():
        return "npu"
    return "cuda" if torch.cuda.is_available() else "cpu"


def make_profiler(device, folder, steps):
    """torch_npu mirrors torch.profiler, but at its default level it records no types, cores or shapes."""
    api = importlib.import_module("torch_npu").profiler if device == "npu" else torch.profiler
    activities, extra = [api.ProfilerActivity.CPU], {}
    if device != "cpu":
        activities.append(getattr(api.ProfilerActivity, device.upper()))
    if device == "npu":
        extra["experimental_config"] = api._ExperimentalConfig(
            profiler_level=api.ProfilerLevel.Level1, aic_metrics=api.AiCMetrics.PipeUtilization
        )
    return api.profile(
        activities=activities,
        schedule=api.schedule(wait=0, warmup=1, active=steps, repeat=1),
        on_trace_ready=api.tensorboard_trace_handler(folder),
        record_shapes=True,
        **extra,
    )


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--out", default=os.environ.get("OPTUI_PROF_DIR", "prof"), help="folder for the capture"
    )
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--width", type=int, default=256, help=f"a multiple of {HEAD_WIDTH}")
    parser.add_argument(
        "--batch", type=int, default=os.environ.get("BATCH", "4"), help="default: $BATCH or 4"
    )
    parser.add_argument("--sequence", type=int, default=128)
    parser.add_argument("--steps", type=int, default=20, help="timed steps")
    parser.add_argument("--profiled-steps", type=int, default=3)
    arguments = parser.parse_args()
    if (
        min(value for name, value in vars(arguments).items() if name != "out") < 1
        or arguments.width % HEAD_WIDTH
    ):
        parser.error(f"sizes must be 1 or more, and the width a multiple of {HEAD_WIDTH}")
    return arguments


@torch.no_grad()
def main():
    arguments, device = parse_arguments(), find_device()
    torch.manual_seed(0)
    dtype = torch.float32 if device == "cpu" else torch.float16
    model = build_model(arguments.layers, arguments.width).to(device, dtype).eval()
    tokens = torch.randint(VOCABULARY, (arguments.batch, arguments.sequence)).to(device)
    print(f"device {device}, {torch.get_num_threads()} threads, batch {arguments.batch}")

    def run(steps):
        for _ in range(steps):
            model(tokens).argmax(-1)
        getattr(torch, device).synchronize()

    # Speed is measured with the profiler off, since profiling slows the host.
    run(3)
    started = time.perf_counter()
    run(arguments.steps)
    seconds = time.perf_counter() - started

    with make_profiler(device, arguments.out, arguments.profiled_steps) as profiler:
        for _ in range(1 + arguments.profiled_steps):
            run(1)
            profiler.step()
    print(f"capture in {arguments.out}")
    print(f"{arguments.steps * tokens.numel() / seconds:.1f} tokens/s")


if __name__ == "__main__":
    main()
