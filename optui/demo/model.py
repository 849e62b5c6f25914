"""An invented LLM on four NPUs: the tasks of one rank, with times from a simple cost model."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

RANKS = 4
STEPS = 6
TOKENS = 512
_LAYERS = 12
_HIDDEN, _HEADS, _MLP, _VOCABULARY = 4096, 1024, 3584, 38016
_LATE_RANK = 2


@dataclass(frozen=True)
class Behaviour:
    """How the invented job responds to settings."""

    launch_gap_us: float = 14.0
    collective_us: float = 210.0
    fused_norm: bool = False

    @classmethod
    def under(cls, environment: Mapping[str, str]) -> "Behaviour":
        gap = {"0": 30.0, "2": 5.0}.get(environment.get("TASK_QUEUE_ENABLE", ""), cls.launch_gap_us)
        for switch in ("ASCEND_LAUNCH_BLOCKING", "ATB_STREAM_SYNC_EVERY_KERNEL_ENABLE"):
            gap += 45 * (environment.get(switch) == "1")
        on_vector_cores = environment.get("HCCL_OP_EXPANSION_MODE") == "AIV"
        return cls(
            gap, 130.0 if on_vector_cores else cls.collective_us, environment.get("DEMO_FUSED_NORM") == "1"
        )


@dataclass(frozen=True)
class Operator:
    name: str
    type: str
    core: str
    inputs: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]
    typical_us: float
    pipes: Mapping[str, float]
    dtype: str = "DT_BF16"


@dataclass(frozen=True)
class Task:
    operator: Operator
    step: int
    start_us: float
    duration_us: float
    waited_us: float = 0.0


def _matmul(inner: int, outer: int) -> Operator:
    cost = 2 * TOKENS * inner * outer / 215e6 + 6
    pipes = {"aic_mac": 0.83, "aic_mte2": 0.78, "aic_mte1": 0.6, "aic_fixpipe": 0.2, "aic_scalar": 0.3}
    shapes = ((TOKENS, inner), (outer, inner))
    return Operator(
        "aclnnMatmul_MatMulV3Common_MatMulV3", "MatMulV3", "AI_CORE", shapes, (TOKENS, outer), cost, pipes
    )


def _vector(
    kind: str, width: int, inputs: int = 1, dtype: str = "DT_BF16", slowness: float = 1.0
) -> Operator:
    shape = (TOKENS, width)
    cost = slowness * (inputs + 1) * math.prod(shape) * (4 if dtype == "FLOAT" else 2) / 1.1e6 + 2
    pipes = {"aiv_vec": 0.24, "aiv_mte2": 0.88, "aiv_mte3": 0.41, "aiv_scalar": 0.12}
    name = f"aclnn{kind}_{kind}AiCore_{kind}"
    return Operator(name, kind, "AI_VECTOR_CORE", (shape,) * inputs, shape, cost, pipes, dtype)


def _norm(fused: bool) -> list[Operator]:
    if fused:
        return [_vector("AddRmsNorm", _HIDDEN, 2, slowness=1.3)]
    in_float = [_vector(kind, _HIDDEN, dtype="FLOAT") for kind in ("Square", "ReduceMeanD")]
    small = [_vector(kind, 1, dtype="FLOAT") for kind in ("Add", "Rsqrt")]
    scaled = [
        _vector("Mul", _HIDDEN, 2, "FLOAT"),
        _vector("Cast", _HIDDEN, dtype="FLOAT"),
        _vector("Mul", _HIDDEN, 2),
    ]
    return [_vector("Add", _HIDDEN, 2), _vector("Cast", _HIDDEN), *in_float, *small, *scaled]


def _step_operators(behaviour: Behaviour) -> list[Operator]:
    heads = (1, 8, TOKENS, 128)
    pipes = {"aic_mac": 0.46, "aic_mte2": 0.61, "aic_fixpipe": 0.52, "aiv_vec": 0.67, "aiv_mte2": 0.4}
    attention = Operator(
        "aclnnFlashAttentionScore_FlashAttentionScore",
        "FlashAttentionScore",
        "MIX_AIC",
        (heads,) * 3,
        heads,
        118,
        pipes,
    )
    reduce = Operator(
        "hcom_allReduce_", "hcom_allReduce_", "COMMUNICATION", (), (), behaviour.collective_us, {}
    )
    gather = Operator(
        "hcom_allGather_", "hcom_allGather_", "COMMUNICATION", (), (), 2 * behaviour.collective_us, {}
    )
    sample = Operator(
        "aclnnIndexPut_IndexPut", "IndexPut", "AI_CPU", ((TOKENS,),) * 2, (TOKENS,), 240, {}, "INT64"
    )
    layer = [
        *_norm(behaviour.fused_norm),
        _matmul(_HIDDEN, 3 * _HEADS),
        _vector("RotaryPositionEmbedding", 2 * _HEADS, 2, slowness=1.6),
        attention,
        _vector("Transpose", _HEADS, slowness=3),
        _matmul(_HEADS, _HIDDEN),
        reduce,
        *_norm(behaviour.fused_norm),
        _matmul(_HIDDEN, 2 * _MLP),
        _vector("SwiGlu", _MLP, 2),
        _matmul(_MLP, _HIDDEN),
        reduce,
    ]
    head = [_matmul(_HIDDEN, _VOCABULARY), gather, _vector("SoftmaxV2", _VOCABULARY, slowness=1.8), sample]
    return [_vector("GatherV2", _HIDDEN), *layer * _LAYERS, *head]


def simulate(behaviour: Behaviour, seed: int) -> list[list[Task]]:
    """Each rank's tasks. A collective ends for all ranks together, after the last has arrived."""
    noise = random.Random(seed)
    clocks = [0.0] * RANKS
    ranks: list[list[Task]] = [[] for _ in range(RANKS)]
    for step, operator in _schedule(behaviour):
        warm_up = 2.5 if step == 1 else 1.0
        arrivals = [clock + behaviour.launch_gap_us * warm_up * noise.uniform(0.5, 1.5) for clock in clocks]
        last = max(arrivals)
        shared = operator.typical_us * noise.gauss(1, 0.04)
        for rank, start in enumerate(arrivals):
            if operator.core == "COMMUNICATION":
                task = Task(operator, step, start, last - start + shared, last - start)
            else:
                slowness = 1.16 if rank == _LATE_RANK else 1.0
                task = Task(operator, step, start, operator.typical_us * slowness * noise.gauss(1, 0.02))
            ranks[rank].append(task)
            clocks[rank] = start + task.duration_us
    return ranks


def _schedule(behaviour: Behaviour) -> Iterator[tuple[int, Operator]]:
    operators = _step_operators(behaviour)
    return ((step, operator) for step in range(1, STEPS + 1) for operator in operators)
