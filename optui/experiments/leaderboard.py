"""Where each arm of an experiment stands."""

from dataclasses import replace
from statistics import median

from optui.experiments.experiment import BASELINE, Experiment, Trial, has_failed, samples
from optui.experiments.limits import Fit, LimitCheck, check_limit
from optui.experiments.schedule import due_turns, has_fresh_starts
from optui.experiments.standing import Standing
from optui.experiments.verdict import SMALLEST_CHANGE, Judgement, StartNoise, Verdict, compare, start_noise


def standings(experiment: Experiment) -> list[Standing]:
    """Baseline first for a comparison; best first for a sweep. Each ratio is that of two rows' medians."""
    rows = _Judge(experiment).rows()
    return _ranked(rows, experiment.subject.higher_is_better) if experiment.plan.is_sweep else rows


def baseline_row(rows: list[Standing]) -> Standing:
    return next(row for row in rows if not row.settings)


def winner(rows: list[Standing]) -> Standing | None:
    """The arm to use in place of the baseline. In a sweep, only one that was measured again can be."""
    return next((row for row in rows if row.is_proven), None)


def deciding_row(rows: list[Standing]) -> Standing:
    """The winner, or else the arm that came nearest."""
    return winner(rows) or next((row for row in rows if row.settings), rows[0])


class _Judge:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._subject = experiment, experiment.subject
        self._groups = experiment.by_arm()
        self._units = experiment.units if experiment.subject.limits else {}
        blocks = dict(enumerate(experiment.blocks))
        self._finished = [
            index for index, block in blocks.items() if block.confirms and self._is_finished(index)
        ]
        self._screened = sum(
            len(block.arms) - 1 for block in blocks.values() if not (block.confirms or block.profiles)
        )
        self._baseline = self._baseline_row()

    def rows(self) -> list[Standing]:
        arms: dict[frozenset[tuple[str, str | None]], Standing] = {frozenset(): self._baseline}
        for (index, arm), trials in self._groups.items():
            block = self._experiment.blocks[index]
            key = frozenset(block.arms[arm].items())
            if block.profiles:
                recorded = [trial.outcome for trial in trials if trial.round >= 0]
                arms[key] = replace(arms[key], profiled=recorded[-1] if recorded else None)
            # A confirmation replaces the winner's first figures, which being chosen as the best has biased.
            elif arm != BASELINE and (not block.confirms or index in self._finished or has_failed(trials)):
                arms[key] = self._arm_row(index, arm)
        return list(arms.values())

    def _is_finished(self, index: int) -> bool:
        return self._experiment.state == "done" or not due_turns(self._experiment, index)

    def _baseline_row(self) -> Standing:
        blocks = self._experiment.blocks
        trials = [
            each
            for each in self._experiment.trials
            if each.arm == BASELINE and not blocks[each.block].profiles
        ]
        fresh = [trial for trial in trials if trial.block in self._finished]
        # Runs on one start would outweigh those that each had their own.
        confirmed = self._subject.serves and bool(samples(fresh))
        if confirmed:
            trials = fresh
        if values := samples(trials):
            result = Judgement(Verdict.BASELINE, 1.0)
        else:
            result = Judgement(Verdict.FAILED if has_failed(trials) else None)
        return Standing({}, values, result, tuple(trials), confirmed, checks=self._checks(trials, False))

    def _arm_row(self, index: int, arm: int) -> Standing:
        block, trials = self._experiment.blocks[index], self._groups[index, arm]
        on_one_start = self._subject.serves and not has_fresh_starts(self._experiment, index)
        beside = self._baseline_trials_beside(index, trials, on_one_start)
        drift = 1.0 if self._subject.serves else _drift(samples(beside), self._baseline.values)
        row = Standing(
            block.arms[arm],
            samples(trials),
            self._judgement(index, trials, samples(beside), drift, on_one_start),
            tuple(trials),
            block.confirms,
            drift,
            self._checks(trials, on_one_start),
            pruned=(index, arm) in self._experiment.pruned,
        )
        if not row.is_feasible:
            return _withheld(row)
        counts = block.confirms or not self._experiment.plan.is_sweep
        is_better = row.comparison.verdict is Verdict.BETTER
        return replace(row, is_proven=counts and (is_better or self._mends_baseline(row, beside)))

    def _baseline_trials_beside(self, index: int, trials: list[Trial], on_one_start: bool) -> list[Trial]:
        """Those that ran under the same conditions as this arm's."""
        if not on_one_start:
            return self._groups[index, BASELINE]
        starts = {trial.start for trial in trials}
        return [trial for trial in self._groups[0, BASELINE] if trial.start in starts]

    def _judgement(
        self, index: int, trials: list[Trial], beside: tuple[float, ...], drift: float, on_one_start: bool
    ) -> Judgement:
        values, reference = samples(trials), self._baseline.median
        if has_failed(trials):
            return Judgement(Verdict.FAILED)
        if reference is not None and reference <= 0 and values:
            return Judgement(Verdict.UNCLEAR)
        noise = None
        if on_one_start and not beside and values:
            # Its start may have been a lucky one. Only the confirmation shows by how much starts differ.
            noise = self._noise(self._subject.objective) if self._baseline.confirmed else None
            if noise is None:
                return Judgement(Verdict.UNCLEAR, median(values) / reference if reference else None)
            beside = self._baseline.values
        return compare(
            beside,
            values,
            higher_is_better=self._subject.higher_is_better,
            comparisons=1 if self._experiment.blocks[index].confirms else self._screened,
            baseline_median=None if reference is None else reference * drift,
            noise=noise,
        )

    def _noise(self, metric: str) -> StartNoise | None:
        fresh = [trials for (index, _), trials in self._groups.items() if index in self._finished]
        return start_noise([samples(trials, metric) for trials in fresh])

    def _checks(self, trials: list[Trial], on_one_start: bool) -> tuple[LimitCheck, ...]:
        if not (self._subject.limits and samples(trials)):
            return ()
        return tuple(
            check_limit(
                limit.in_unit(self._units.get(limit.metric)),
                samples(trials, limit.metric),
                self._noise(limit.metric) if on_one_start else None,
            )
            for limit in self._subject.limits
        )

    def _mends_baseline(self, row: Standing, beside: list[Trial]) -> bool:
        """Near a limit, luck alone lets an arm meet it where the baseline does not. That is not enough."""
        if self._baseline.comparison.verdict is Verdict.FAILED:
            return self._subject.serves
        for check in self._baseline.checks:
            metric, rises = check.limit.metric, not check.limit.is_ceiling
            change = compare(samples(beside, metric), samples(row.trials, metric), higher_is_better=rises)
            if check.fit is Fit.BROKEN or (check.fit is Fit.UNSURE and change.verdict is Verdict.BETTER):
                return True
        return False


def _drift(in_block: tuple[float, ...], in_all: tuple[float, ...]) -> float:
    """How one block's baseline runs differ from all of them; 1 where that is too little to matter."""
    if not in_block or min(median(in_block), median(in_all)) <= 0:
        return 1.0
    drift = median(in_block) / median(in_all)
    return drift if abs(drift - 1) >= SMALLEST_CHANGE else 1.0


def _ranked(rows: list[Standing], higher_is_better: bool) -> list[Standing]:
    def place(row: Standing) -> tuple[bool, bool, Fit, bool, float]:
        is_cut_short = row.pruned and row.fit is Fit.MET
        return not row.is_proven, not row.has_result, row.fit, is_cut_short, row.cost(higher_is_better)

    # Nothing in a sweep is called better until its winner has been confirmed.
    is_confirmed = any(row.is_proven and row.comparison.verdict is Verdict.BETTER for row in rows)
    return [row if is_confirmed else _withheld(row) for row in sorted(rows, key=place)]


def _withheld(row: Standing) -> Standing:
    if row.comparison.verdict is not Verdict.BETTER:
        return row
    return replace(row, comparison=replace(row.comparison, verdict=Verdict.UNCLEAR))
