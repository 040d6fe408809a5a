"""Fit the cheapest cascade that preserves the ensemble's metric on its out-of-fold rows.

Stage k of a cascade stacks the first k members of some order, and a row exits at the first stage
whose exit score reaches that stage's threshold. For each order, the thresholds minimize
cost + multiplier * regret, and a bisection finds the smallest multiplier within the tolerance.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from textlathe.classify.planning.policy import RareLabelPolicy
from textlathe.classify.stacking import cross_val_predict_stack, fit_linear_stacker
from textlathe.export.results import CascadeResult
from textlathe.inference.cascade import CascadeStage, compute_exit_score, estimate_relative_cost
from textlathe.inference.classifier import Classifier
from textlathe.inference.out_of_fold import OutOfFoldPredictions
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.tasks.base import ProbabilisticTask
from textlathe.tasks.calibration import RiskCoverageCurve
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.objective_metrics import METRICS, MetricName

_MAX_PERMUTED_MEMBERS = 4  # with more, only the order of increasing cost is tried
# The candidate fractions of the rows that pass a stage's threshold. The maximum is below 1, so
# that a text with a lower exit score than every out-of-fold row always reaches the next stage.
_EXIT_FRACTIONS = np.linspace(0, 0.995, 200)
_COORDINATE_DESCENT_PASSES = 3
_BISECTION_STEPS = 16
_LOG_MULTIPLIER_RANGE = (-3, 12)  # relative to the log of the mean cost
# Without a tolerance from the user, the first of these applies. A later one applies only if the
# cascade would otherwise be slow, and if each point that it loses buys enough speed.
DEFAULT_TOLERANCES = (0.002, 0.0035, 0.005)
_SUFFICIENT_SPEEDUP = 4  # over the fastest encoder on its own
_MAX_LOSS_PER_DOUBLING = 0.0075  # of the speed

type _MemberNames = tuple[str, ...]  # in the classifier's order


@dataclass(frozen=True)
class _Candidate:
    """The best cascade for one order of the members, and its outcome on the out-of-fold rows."""

    stage_members: list[_MemberNames]  # The last stage has all members.
    thresholds: FloatArray  # [stages - 1]
    exit_stages: IntArray  # [rows]
    logits: FloatArray  # [rows, output_size], from each row's exit stage
    mean_cost: float  # in seconds per row
    tolerance: float  # that it was fitted for


def fit_cascade(
    classifier: Classifier,
    out_of_fold: OutOfFoldPredictions,
    member_costs: Mapping[str, float],
    tolerance: float | None,
    metric: MetricName,
    *,
    encoder_names: Collection[str] = (),
) -> tuple[Classifier, CascadeResult]:
    """Return classifier with a cascade and its own confidence thresholds, and how it performs.

    member_costs are in seconds per row. Both the decrease of metric and the expected regret under
    the full ensemble's probabilities must stay within tolerance. The search minimizes the regret,
    whose variance is far lower than the metric's. If tolerance is None, it is chosen from the
    costs of encoder_names, the members that run a transformer or another slow network.
    """
    search = _CascadeSearch(classifier, out_of_fold, member_costs, metric)
    if tolerance is None:
        encoder_cost = min((member_costs[name] for name in encoder_names), default=np.inf)
        best = _choose_default_candidate(search, encoder_cost / _SUFFICIENT_SPEEDUP)
    else:
        best = search.find_cheapest_candidate(tolerance)

    stages = tuple(
        search.build_stage(best.stage_members[index], float(threshold))
        for index, threshold in enumerate(best.thresholds)
        if (best.exit_stages == index).any()
    )
    reached_fractions = {}
    for name in classifier.members:
        is_in_stage = np.array([name in members for members in best.stage_members])
        reached_fractions[name] = float(is_in_stage[best.exit_stages].mean())
    result: CascadeResult = {
        "rows": len(out_of_fold.targets),
        "reached": reached_fractions,
        "tolerance": best.tolerance,
        "metric": metric,
        "scores": {
            "original": search.ensemble_metric,
            "exported": search.compute_metric(best.logits),
        },
    }
    risk_coverage = _fit_risk_coverage(classifier.task, best.logits, out_of_fold)
    return replace(classifier, cascade=stages, risk_coverage=risk_coverage), result


def _choose_default_candidate(search: _CascadeSearch, sufficient_cost: float) -> _Candidate:
    """Return the best trade of accuracy for speed. Any cost below sufficient_cost is as good."""
    candidates = []
    for tolerance in DEFAULT_TOLERANCES:
        candidates.append(search.find_cheapest_candidate(tolerance))
        if candidates[-1].mean_cost <= sufficient_cost:
            break

    def compute_penalty(candidate: _Candidate) -> float:
        cost = max(candidate.mean_cost, sufficient_cost)
        return candidate.tolerance + _MAX_LOSS_PER_DOUBLING * math.log2(cost)

    return min(candidates, key=compute_penalty)


def _compute_tolerance_factor(task: ClassificationTask, targets: IntArray) -> float:
    """Return less than 1 if the positive label is rare, so that the cascade keeps its recall.

    With 1% of positive rows, a loss of 0.2 points of accuracy could be a fifth of those rows.
    """
    if task.positive_index is None:
        return 1
    positive_fraction = float(task.has_label(task.positive_index, targets).mean())
    return min(1, positive_fraction / RareLabelPolicy().max_fraction)


class _CascadeSearch:
    """What the candidates share: the out-of-fold rows, and the stacked logits of member subsets."""

    def __init__(
        self,
        classifier: Classifier,
        out_of_fold: OutOfFoldPredictions,
        member_costs: Mapping[str, float],
        metric: MetricName,
    ) -> None:
        self._task = classifier.task
        self._member_names = tuple(classifier.members)
        self._member_logits = out_of_fold.member_logits.astype(np.float32)
        self._targets = out_of_fold.targets
        self._weights = out_of_fold.weights
        self._group_ids = out_of_fold.group_ids
        self._character_counts = out_of_fold.character_counts
        self._member_costs = member_costs
        self._tolerance_factor = _compute_tolerance_factor(classifier.task, out_of_fold.targets)
        self._metric = metric

        ensemble_logits = out_of_fold.stack_logits.astype(np.float32)
        self._stacked_logits: dict[_MemberNames, FloatArray] = {self._member_names: ensemble_logits}
        self._ensemble_probabilities = self._task.compute_probabilities(ensemble_logits)
        self.ensemble_metric = self.compute_metric(ensemble_logits)

    def compute_metric(self, logits: FloatArray) -> float:
        return self._task.compute_summary_metrics(logits, self._targets)[self._metric]

    def find_cheapest_candidate(self, tolerance: float) -> _Candidate:
        """Return the cheapest cascade within tolerance, over the orders of the members."""
        orders = _iterate_member_orders(self._member_costs)
        candidates = (self._fit_candidate(order, tolerance) for order in orders)
        return min(candidates, key=lambda candidate: candidate.mean_cost)

    def _fit_candidate(self, member_order: Sequence[str], tolerance: float) -> _Candidate:
        """Return the cheapest cascade within tolerance that runs the members in this order."""
        task = self._task
        stage_members = [
            tuple(name for name in self._member_names if name in member_order[: index + 1])
            for index in range(len(member_order))
        ]
        # [stages, rows, output_size]
        stage_logits = np.array([self._stack_members(members) for members in stage_members])
        exit_scores = np.array(  # [stages - 1, rows]
            [
                compute_exit_score(logits, self._character_counts, task)
                for logits in stage_logits[:-1]
            ]
        )
        regrets = np.array(  # [stages, rows]
            [
                task.compute_expected_regret(probabilities, self._ensemble_probabilities)
                for probabilities in map(task.compute_probabilities, stage_logits)
            ]
        )
        stage_costs = np.cumsum([self._member_costs[name] for name in member_order])
        row_costs = estimate_relative_cost(self._character_counts)
        costs = np.outer(stage_costs, row_costs / row_costs.mean())  # [stages, rows]

        def is_within_tolerance(exit_stages: IntArray) -> bool:
            to_score = METRICS[self._metric].to_score
            value = self.compute_metric(_take_at_exit(stage_logits, exit_stages))
            metric_loss = to_score(self.ensemble_metric) - to_score(value)
            mean_regret = float(_take_at_exit(regrets, exit_stages).mean())
            return max(mean_regret, metric_loss) <= tolerance * self._tolerance_factor

        thresholds = _search_thresholds(exit_scores, regrets, costs, is_within_tolerance)
        exit_stages = _find_exit_stages(exit_scores >= thresholds[:, None])
        return _Candidate(
            stage_members=stage_members,
            thresholds=thresholds,
            exit_stages=exit_stages,
            logits=_take_at_exit(stage_logits, exit_stages),
            mean_cost=float(_take_at_exit(costs, exit_stages).mean()),
            tolerance=tolerance,
        )

    def build_stage(self, members: _MemberNames, exit_threshold: float) -> CascadeStage:
        """Return a stage whose stacker is fitted on all out-of-fold rows."""
        logits = self._select_logits(members)
        stacker = fit_linear_stacker(
            logits, self._targets, self._task, self._metric, weights=self._weights
        )
        return CascadeStage(members, stacker, exit_threshold)

    def _stack_members(self, members: _MemberNames) -> FloatArray:
        """Return the cross-validated logits [rows, output_size] of a stack of members."""
        if members not in self._stacked_logits:
            self._stacked_logits[members] = cross_val_predict_stack(
                self._select_logits(members),
                self._targets,
                self._task,
                self._metric,
                weights=self._weights,
                group_ids=self._group_ids,
            )
        return self._stacked_logits[members]

    def _select_logits(self, members: _MemberNames) -> FloatArray:
        return self._member_logits[[name in members for name in self._member_names]]


def _iterate_member_orders(member_costs: Mapping[str, float]) -> Iterator[list[str]]:
    """Yield the orders to try, all of which start with the cheapest member."""
    cheapest, *others = sorted(member_costs, key=lambda name: member_costs[name])
    if len(member_costs) > _MAX_PERMUTED_MEMBERS:
        yield [cheapest, *others]
        return
    for permutation in permutations(others):
        yield [cheapest, *permutation]


def _search_thresholds(
    exit_scores: FloatArray,
    regrets: FloatArray,
    costs: FloatArray,
    is_within_tolerance: Callable[[IntArray], bool],
) -> FloatArray:
    """Return the thresholds of the smallest multiplier whose exit stages are within tolerance.

    The multiplier converts regret to seconds. regrets and costs are [stages, rows], for a row that
    exits at that stage. If no multiplier suffices, the thresholds are infinite: no row exits early.
    """
    best_thresholds = np.full(len(exit_scores), np.inf)
    low, high = np.log(costs.mean()) + np.array(_LOG_MULTIPLIER_RANGE)
    for _ in range(_BISECTION_STEPS):
        log_multiplier = (low + high) / 2
        thresholds = _minimize_objective(exit_scores, costs + np.exp(log_multiplier) * regrets)
        if is_within_tolerance(_find_exit_stages(exit_scores >= thresholds[:, None])):
            best_thresholds = thresholds
            high = log_multiplier
        else:
            low = log_multiplier
    return best_thresholds


def _minimize_objective(exit_scores: FloatArray, objective: FloatArray) -> FloatArray:
    """Return thresholds that minimize objective [stages, rows] at the exits, one at a time."""
    threshold_count, row_count = exit_scores.shape
    exit_counts = (_EXIT_FRACTIONS * row_count).astype(int)
    thresholds = np.full(threshold_count, np.inf)
    for _ in range(_COORDINATE_DESCENT_PASSES):
        for stage in reversed(range(threshold_count)):
            can_exit = exit_scores >= thresholds[:, None]
            reaches_stage = ~can_exit[:stage].any(axis=0)
            can_exit[stage] = False
            # What each row saves by exiting at this stage instead of continuing.
            objective_if_continued = _take_at_exit(objective, _find_exit_stages(can_exit))
            savings = np.where(reaches_stage, objective_if_continued - objective[stage], 0)

            descending_rows = np.argsort(-exit_scores[stage])
            savings_by_count = np.append(0, savings[descending_rows].cumsum())
            best_count = exit_counts[savings_by_count[exit_counts].argmax()]
            if best_count == 0:
                thresholds[stage] = np.inf
            else:
                thresholds[stage] = exit_scores[stage, descending_rows[best_count - 1]]
    return thresholds


def _find_exit_stages(can_exit: BoolArray) -> IntArray:
    """Return each row's first true stage in can_exit [stages - 1, rows], or the last stage."""
    last_stage = np.ones(can_exit.shape[1], bool)
    exit_stages: IntArray = np.vstack([can_exit, last_stage]).argmax(axis=0)
    return exit_stages


def _take_at_exit(values: FloatArray, exit_stages: IntArray) -> FloatArray:
    """Reduce values [stages, rows, ...] to [rows, ...], by each row's exit stage."""
    return values[exit_stages, np.arange(len(exit_stages))]


def _fit_risk_coverage(
    task: ProbabilisticTask, logits: FloatArray, out_of_fold: OutOfFoldPredictions
) -> RiskCoverageCurve:
    """Refit the confidence thresholds, since early exits change the distribution of confidence."""
    probabilities = task.compute_probabilities(logits.astype(float))
    return RiskCoverageCurve.fit(
        task.compute_confidence(probabilities),
        task.is_correct(probabilities, out_of_fold.targets),
        group_ids=out_of_fold.group_ids,
        is_rejected=out_of_fold.is_out_of_scope,
    )
