"""Rules about ranks that wait for each other: pipeline stages, experts and stragglers."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from optui.advice.job import NOTABLE_LEAD, RankLoad
from optui.advice.model import AdviceInput, Finding, total_us
from optui.advice.vocabulary import vocabulary_work
from optui.analysis.categories import Category
from optui.analysis.query import Query
from optui.analysis.ranks import Lateness, Straggler, find_straggler
from optui.analysis.timeline import TaskIntervals, split_by
from optui.output.text import duration, plural, ranks_in_words
from optui.profile.tasks import where

POINT_TO_POINT = r"(?i)send|recv|receive"
_ALSO_ALL_TO_ALL = r"^SendRecv$"
"""NCCL runs an all-to-all with this kernel too, and older traces do not say which it was."""
_SAME_STAGE = 1.05
_NOTABLE_WAIT = 0.05
"""Of the span."""
_UNEVEN_EXPERTS = 1.2


def is_pipeline(subject: AdviceInput) -> bool:
    """Stages exchange a tensor after many layers. Ring attention and all-to-alls do so in every layer."""
    frame = subject.tables.tasks.frame
    kinds = frame["type"].iloc[subject.tables.rows(communication=True)]
    if not (exchanges := int(where(kinds, POINT_TO_POINT).sum())):
        return False
    if attentions := subject.count_of(Category.ATTENTION):
        return exchanges < attentions / 2
    return not where(kinds, _ALSO_ALL_TO_ALL).any()


def uneven_ranks(subject: AdviceInput) -> Iterator[Finding]:
    if len(subject.ranks) > 1:
        subject.notes.extend(
            f"Rank {each.rank} is cut short or lacks tasks, so it is not compared with the others."
            for each in subject.ranks
            if each.cut_short
        )
    causes = [*_uneven_stages(subject), *_uneven_experts(subject)]
    yield from causes
    if straggler := find_straggler(subject.ranks, subject.tables.scope):
        yield Finding(
            "slow-rank",
            straggler.text,
            subject.for_judged_ranks(straggler.at_stake_us),
            _straggler_action(straggler, causes),
            (
                "A collective's time includes waiting for the other ranks, so the late rank has the "
                "shortest collectives.",
            ),
        )


def _straggler_action(straggler: Straggler, causes: Sequence[Finding]) -> str:
    rank = straggler.rank
    if straggler.cause is Lateness.IDLE:
        return f"Check rank {rank}'s host: CPU binding, data loading and other processes."
    compare = f"Compare rank {rank}'s operators with another rank's (`optui diff --base-rank`)."
    if causes:
        return f"Start with the finding `{causes[0].rule}`, which shows uneven work. {compare}"
    return (
        f"{compare} If it has more work, balance the data or the layers. "
        "If the same kernels are slower, check its device."
    )


def _uneven_stages(subject: AdviceInput) -> Iterator[Finding]:
    times = [load.own_computing_us for load in subject.loads]
    if len(times) < 2 or max(times) < NOTABLE_LEAD * min(times) or not is_pipeline(subject):
        return
    heavy = [load for load in subject.loads if load.own_computing_us * _SAME_STAGE >= max(times)]
    light = [load for load in subject.loads if load.own_computing_us <= min(times) * _SAME_STAGE]
    longest, shortest = (fmean(load.own_computing_us for load in stage) for stage in (heavy, light))
    if longest - shortest < _NOTABLE_WAIT * heavy[0].times.span_us:
        return
    heavy_ranks, light_ranks = (ranks_in_words(load.rank for load in stage) for stage in (heavy, light))
    text = (
        f"The pipeline's stages are uneven: computing takes {duration(longest)} on {heavy_ranks}, "
        f"and {duration(shortest)} on {light_ranks}."
    )
    action = "Move layers from the slow stage to the others. If they have the same work, check its devices."
    is_judged = len(subject.judged_ranks) == 1 and any(load.rank in subject.judged_ranks for load in heavy)
    work = vocabulary_work(subject) if is_judged else None
    if work and (spent := total_us(work.head) + total_us(work.passes)) > (longest - shortest) / 2:
        after = "loss" if subject.is_training else "softmax"
        text += f" The slow stage holds the vocabulary head and the {after}, which take {duration(spent)}."
        action = "Give the last stage fewer layers."
        if subject.is_training:
            action += " Megatron does so with --decoder-last-pipeline-num-layers. A fused loss helps too."
    yield Finding(
        "uneven-stages",
        text,
        subject.for_judged_ranks(longest - shortest),
        action,
        (
            "The ranks pass tensors to each other after several layers, so they are stages of a pipeline.",
            "The time at stake is how long the fastest stage waits for the slowest.",
        ),
        Query("category"),
        rank=next((load.rank for load in heavy if load.has_tasks), None),
    )


def _uneven_experts(subject: AdviceInput) -> Iterator[Finding]:
    """Only ranks with as many expert kernels are compared, since another stage has other layers."""
    alike: dict[int, list[RankLoad]] = {}
    for load in subject.loads:
        alike.setdefault(load.expert_count, []).append(load)
    groups = [loads for count, loads in alike.items() if count and len(loads) > 1]
    for loads in sorted(groups, key=lambda loads: -max(load.expert_us for load in loads))[:1]:
        busiest, mean = max(loads, key=lambda load: load.expert_us), fmean(load.expert_us for load in loads)
        if busiest.expert_us > _UNEVEN_EXPERTS * mean and subject.matters(busiest.expert_us - mean):
            least = min(loads, key=lambda load: load.expert_us)
            yield Finding(
                "uneven-experts",
                f"The experts are uneven: those of rank {busiest.rank} compute for "
                f"{duration(busiest.expert_us)}, against {duration(mean)} on average.",
                subject.for_judged_ranks(busiest.expert_us - mean),
                "Spread the tokens more evenly: raise the weight of the router's load-balancing loss."
                if subject.is_training
                else "Turn on the server's expert load balancing (EPLB), which moves or copies busy experts.",
                (
                    f"Each of {len(loads)} ranks runs {plural(busiest.expert_count, 'expert matmul')}.",
                    f"Rank {least.rank} has the least work, with {duration(least.expert_us)}.",
                ),
                Query("computing-type"),
                rank=busiest.rank,
            )


def pipeline_bubble(subject: AdviceInput) -> Iterator[Finding]:
    """The other stages also wait for the slowest, so the bubble is what the slowest one waits."""
    if subject.tables.tasks.timing_fault or subject.tables.tasks.incomplete or not is_pipeline(subject):
        return
    frame, waits = subject.tables.tasks.frame, []
    for (rank, _), own in split_by(frame, subject.tables.rows(None), "rank", "device"):
        tasks = TaskIntervals(frame, own)
        exchanges = tasks.communicates & where(frame["type"].iloc[tasks.rows], POINT_TO_POINT)
        computing, waiting = tasks.union(tasks.computes), tasks.union(exchanges)
        span_ns = int(tasks.ends.max() - tasks.starts.min()) if len(tasks.rows) else 0
        waits.append((computing.length, (computing | waiting).length - computing.length, span_ns, rank))
    _, waited_ns, span_ns, rank = max(waits, key=lambda each: each[0])
    if waited_ns and waited_ns >= _NOTABLE_WAIT * span_ns:
        stage = "This stage" if rank is None else f"The stage of rank {rank}"
        yield Finding(
            "pipeline-bubble",
            f"{stage} waits for its neighbours in the pipeline for {waited_ns / span_ns:.0%} of the time.",
            subject.for_judged_ranks(waited_ns / 1000),
            "Use more micro-batches in each step, or an interleaved schedule with virtual stages.",
            (f"Its sends and receives take {duration(waited_ns / 1000)} in which nothing computes.",),
            Query("hccl-type"),
        )
