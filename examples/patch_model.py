"""Patch a Hugging Face Qwen or Llama model with exported kernels for RMSNorm, SwiGLU and rotary embedding.

    python examples/patch_model.py Qwen/Qwen2.5-0.5B
    python examples/patch_model.py --tiny llama

It exports the modules with `optui bench`, patches the model, and compares its logits with the original's.
On a GPU it also times both. With no GPU the kernels run in Triton's interpreter, so use --tiny there.
It needs torch, Triton and transformers. Once the modules are written, `patch` does not need optui.
"""

import argparse
import importlib.util
import os
import shlex
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this as it is imported.

FAMILIES = ("llama", "qwen2", "qwen3")


def exports_for(config, tokens):
    """The workload and the knobs of each module that this model needs."""
    if config.model_type not in FAMILIES or config.hidden_act != "silu":
        sys.exit(f"This example patches these kinds of model, with SiLU: {', '.join(FAMILIES)}.")
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    widths = {config.hidden_size, head_dim} if config.model_type == "qwen3" else {config.hidden_size}
    exports = {"swiglu": ("swiglu", {"intermediate": config.intermediate_size})}
    for width in widths:
        exports[f"norm_{width}"] = (
            "add_rmsnorm",
            {"hidden": width, "residual": "off", "eps": config.rms_norm_eps},
        )
    for heads in {config.num_attention_heads, config.num_key_value_heads}:
        exports[f"rotary_{heads}"] = "rotary", {"heads": heads, "head_dim": head_dim}
    return {name: (workload, knobs | {"tokens": tokens}) for name, (workload, knobs) in exports.items()}


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def patch(model, modules):
    """Gives a function that undoes it. Rotary embedding is patched for every model of this kind."""

    def norm(layer, x):
        return modules[f"norm_{len(layer.weight)}"].function(x, layer.weight)

    def mlp(layer, x):
        return layer.down_proj(modules["swiglu"].function(layer.gate_proj(x), layer.up_proj(x)))

    def rotate(x, cos, sin):
        # x is a view of [batch, tokens, heads, head_dim], which is the layout that the kernel takes.
        x = x.transpose(1, 2)
        cos, sin = (each.unsqueeze(2).expand(len(x), -1, -1, -1) for each in (cos, sin))
        return modules[f"rotary_{x.shape[2]}"].function(x, cos, sin).transpose(1, 2)

    patched = []
    for layer in model.modules():
        for ending, forward in (("RMSNorm", norm), ("MLP", mlp)):
            if type(layer).__name__.endswith(ending):
                layer.forward = partial(forward, layer)
                patched.append(layer)
    source = sys.modules[type(model).__module__]
    original = source.apply_rotary_pos_emb
    source.apply_rotary_pos_emb = lambda q, k, cos, sin: (rotate(q, cos, sin), rotate(k, cos, sin))

    def undo():
        source.apply_rotary_pos_emb = original
        for layer in patched:
            del layer.forward

    return undo


@torch.no_grad()
def compare(model, modules, ids):
    """The errors of the original and of the patched logits against fp32, and on a GPU their times in ms."""
    logits, times = {}, {"original": [], "patched": []}
    for _ in range(6 if ids.is_cuda else 1):
        for name in times:
            undo = patch(model, modules) if name == "patched" else None
            start = time.perf_counter()
            logits[name] = model(ids, use_cache=False).logits
            if ids.is_cuda:
                torch.cuda.synchronize()
                times[name].append((time.perf_counter() - start) * 1e3)
            if undo:
                undo()
    exact = model.float()(ids[:1], use_cache=False).logits
    errors = {name: float((each[:1] - exact).norm() / exact.norm()) for name, each in logits.items()}
    # The first turn builds the kernels.
    return errors, {name: median(each[1:]) for name, each in times.items() if each}


def random_model(family, **sizes):
    from transformers import AutoConfig, AutoModelForCausalLM

    tiny = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 256}
    tiny |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **tiny | sizes))


def main():
    from transformers import AutoModelForCausalLM

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--tiny", choices=FAMILIES, help="a small model with random weights instead")
    parser.add_argument("--optui", default=f"{shlex.quote(sys.executable)} -m optui", help="how to run optui")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the modules into this folder")
    options = parser.parse_args()
    if bool(options.model) == bool(options.tiny):
        parser.error("Give either a model or --tiny.")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = (
        random_model(options.tiny) if options.tiny else AutoModelForCausalLM.from_pretrained(options.model)
    )
    model = model.to(device, torch.bfloat16).eval()
    ids = torch.randint(model.config.vocab_size, (16, 512) if device == "cuda" else (2, 5), device=device)
    with tempfile.TemporaryDirectory() as scratch:
        folder, modules = options.keep or Path(scratch), {}
        folder.mkdir(parents=True, exist_ok=True)
        for name, (workload, knobs) in exports_for(model.config, ids.numel()).items():
            words = [f"--set={knob}={value}" for knob, value in knobs.items()]
            words += ["--python", sys.executable, "--device", "cuda" if device == "cuda" else "interpret"]
            path = folder / f"{name}.py"
            if subprocess.call([*shlex.split(options.optui), "bench", workload, *words, "--export", path]):
                sys.exit(1)
            modules[name] = load(path)
        errors, times = compare(model, modules, ids)
    for name, error in errors.items():
        print(f"The {name} logits are off by {error:.2g}" + (f", in {times[name]:.1f} ms." if times else "."))
    if not errors["patched"] <= 2 * errors["original"]:
        sys.exit("The patched model is less exact than the original.")


if __name__ == "__main__":
    main()
