"""Compare the student with its teacher, and claim only what the rows can show."""

from timeit import repeat

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.export.compact.cross_validation import CrossValidation
from textlathe.export.compact.rows import MIN_ROW_COUNT, DistillationRows
from textlathe.export.compact.transfer_set import TeacherOutputs
from textlathe.export.results import Agreement, BeforeAndAfter, ScoreComparison
from textlathe.inference.cascade import count_characters, estimate_relative_cost
from textlathe.inference.classifier import Classifier
from textlathe.tasks.objective_metrics import MetricName

# The size of the sample that is timed, as a sum of estimate_relative_cost.
_TIMED_CHARACTER_COUNT = 30_000


class StudentComparison:
    """Compares the outputs of teacher with the held-out logits of student's folds."""

    def __init__(
        self,
        teacher: Classifier,
        student: Classifier,
        rows: DistillationRows,
        outputs: TeacherOutputs,
        cross_validation: CrossValidation,
    ) -> None:
        self._teacher = teacher
        self._student = student
        self._rows = rows
        self._teacher_logits = outputs.logits
        self._calibration = cross_validation.calibration
        held_out = cross_validation.comparison
        self._student_logits = student.stacker.combine([held_out.logits])
        self._is_new_to_both = held_out.is_held_out & rows.is_new & outputs.is_scored

    def measure_agreement(self) -> Agreement | None:
        """Return how often the predictions are equal on the rows that neither model trained on."""
        mask = self._is_new_to_both
        if mask.sum() < MIN_ROW_COUNT:
            return None
        teacher_task = self._teacher.task
        student_task = self._student.task
        is_equal = student_task.is_correct(
            student_task.compute_probabilities(self._student_logits[mask]),
            teacher_task.predict_targets(
                teacher_task.compute_probabilities(self._teacher_logits[mask])
            ),
        )
        return {"rows": len(is_equal), "fraction": float(is_equal.mean())}

    def measure_scores(self, metric: MetricName) -> ScoreComparison | None:
        """Return metric on the labeled rows that neither model trained on."""
        mask = self._is_new_to_both & self._rows.is_labeled
        if mask.sum() < MIN_ROW_COUNT:
            return None
        targets = self._rows.targets[mask]
        original = self._teacher.task.compute_summary_metrics(self._teacher_logits[mask], targets)
        exported = self._student.task.compute_summary_metrics(self._student_logits[mask], targets)
        return {
            "rows": len(targets),
            "metric": metric,
            "original": original[metric],
            "exported": exported[metric],
        }

    def estimate_scores(self, metric: MetricName) -> ScoreComparison | None:
        """Return metric on each model's own held-out rows, for data that the teacher trained on.

        The student's value tends to be low, because a weaker surrogate replaced the teacher.
        """
        out_of_fold = self._teacher.out_of_fold
        mask = self._calibration.is_held_out & self._rows.is_labeled & ~self._rows.is_new
        if out_of_fold is None or mask.sum() < MIN_ROW_COUNT:
            return None
        original = self._teacher.task.compute_summary_metrics(
            out_of_fold.stack_logits.astype(np.float32), out_of_fold.targets
        )
        logits = self._student.stacker.combine([self._calibration.logits[mask]])
        exported = self._student.task.compute_summary_metrics(logits, self._rows.targets[mask])
        return {
            "rows": int(mask.sum()),
            "metric": metric,
            "original": original[metric],
            "exported": exported[metric],
        }


def measure_throughputs(
    teacher: Classifier, student: Classifier, inputs: InputBatch
) -> BeforeAndAfter[float]:
    """Return the texts per second of both models, on the same leading rows of inputs."""
    costs = estimate_relative_cost(count_characters(inputs)).cumsum()
    sample = inputs.slice_rows(0, int(costs.searchsorted(_TIMED_CHARACTER_COUNT)))

    def measure_throughput(classifier: Classifier, run_count: int) -> float:
        classifier.warm_up()
        seconds = repeat(
            lambda: classifier.compute_probabilities(sample), repeat=run_count, number=1
        )
        return len(sample) / min(seconds)

    # One run of the student takes milliseconds, which is too short to time reliably.
    return {"original": measure_throughput(teacher, 1), "exported": measure_throughput(student, 5)}
