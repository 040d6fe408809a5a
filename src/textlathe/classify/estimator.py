"""TextClassifier: a training run behind the scikit-learn estimator interface."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, estimator_html_repr

from textlathe.classify.estimator_data import convert_fit_arguments
from textlathe.classify.estimator_methods import FittedMethodsMixin
from textlathe.classify.options import ClassifierOptions
from textlathe.data.schema.columns import Columns, build_auxiliary_columns
from textlathe.runs.context import RunContext
from textlathe.runtime.allocator import suspend_heap_trimming
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.thread_pool import limit_native_threads
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.layout import StrPath
from textlathe.tasks.labels import Label


class TextClassifier(FittedMethodsMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A stacked ensemble of text classifiers, planned to fit the data and a time budget.

    The parameters are the options of `textlathe train`. In every method, X is a list, array or
    series of texts, a sequence of text pairs, or a data frame.

    Args:
        time: The time budget, in seconds or as a duration such as "90s", "10m" or "1h30m".
            Without one, the plan does not depend on the speed of the machine.
        metric: The metric to optimize: "accuracy" or "macro_f1". The default is accuracy, or
            macro F1 if a row can have several labels.
        model: The kind or kinds of member to train: "ngram", "probe", "encoder", "bilstm", "gpt"
            or a registered kind. By default the planner chooses.
        encoder: The hub ID or directory of each pretrained model to use. By default the planner
            chooses.
        recipe: The name of a built-in recipe, or the path of a recipe file, to follow instead of
            planning.
        settings: Recipe overrides by dotted key, such as {"probe.max_tokens": 128}.
        text: The text column of a data frame, or several columns to join. Detected by default.
        pair: The column of a data frame that holds the second text of each pair.
        group_column: The column of a data frame that takes the place of groups in fit.
        date_column: The column of a data frame that takes the place of dates in fit.
        weight_column: The column of a data frame that takes the place of sample_weight in fit.
        positive_label: The label that binary metrics and min_recall refer to. The default is
            the rarer of two labels.
        seed: The random seed. The default is the recipe's, or 0.
        device: "cpu", "cuda", "cuda:N" or "mps". The default is the fastest available.
        verbose: Whether to print progress and warnings to standard error.

    Attributes:
        classes_: The labels, in the order of the columns of predict_proba.
        results_: The metrics of the run, as metrics.json holds them.

    Example:
        >>> classifier = TextClassifier(time="2m").fit(texts, labels)
        >>> classifier.predict(["Where is my parcel?"])
    """

    def __init__(
        self,
        *,
        time: str | float | None = None,
        metric: str | None = None,
        model: str | Sequence[str] | None = None,
        encoder: StrPath | Sequence[StrPath] | None = None,
        recipe: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
        text: str | Sequence[str] | None = None,
        pair: str | None = None,
        group_column: str | None = None,
        date_column: str | None = None,
        weight_column: str | None = None,
        positive_label: Label | None = None,
        seed: int | None = None,
        device: str | None = None,
        verbose: bool = True,
    ) -> None:
        self.time = time
        self.metric = metric
        self.model = model
        self.encoder = encoder
        self.recipe = recipe
        self.settings = settings
        self.text = text
        self.pair = pair
        self.group_column = group_column
        self.date_column = date_column
        self.weight_column = weight_column
        self.positive_label = positive_label
        self.seed = seed
        self.device = device
        self.verbose = verbose

    def fit(
        self,
        X: object,
        y: object,
        validation: tuple[object, object] | None = None,
        *,
        groups: object = None,
        dates: object = None,
        sample_weight: object = None,
        corrections: tuple[object, object] | None = None,
    ) -> Self:
        """Train the ensemble.

        Args:
            X: The training texts.
            y: A label for each row, a list of labels for each row, or a matrix of 0/1 indicators.
                Rows without a label are skipped.
            validation: Another (X, y) to evaluate members on, instead of held-out training rows.
            groups: An id for each row, such as its customer. Rows with the same id stay on one
                side of every split.
            dates: A date for each row. The latest rows are held out for validation.
            sample_weight: A weight for each row. A row of weight 0 is excluded.
            corrections: Another (X, y) whose labels replace those of the same texts. Its other
                texts are added to the training rows.

        Returns:
            This estimator.

        Raises:
            InputError: The data or a parameter is invalid.
        """
        # Imported here, because a loaded estimator predicts without the training code.
        from textlathe.classify.results import build_run_results
        from textlathe.classify.training import train_classifier

        logger = ProgressLogger(self.verbose)
        context = RunContext(budget=TimeBudget(self.time), logger=logger)
        dataset, validation_dataset = convert_fit_arguments(
            (X, y),
            validation_rows=validation,
            correction_rows=corrections,
            columns=Columns(_convert_to_strings(self.text), self.pair),
            auxiliary_columns=build_auxiliary_columns(
                group=self.group_column, date=self.date_column, weight=self.weight_column
            ),
            auxiliary_values={"group": groups, "date": dates, "weight": sample_weight},
            logger=logger,
        )
        with suspend_heap_trimming(), limit_native_threads():
            run = train_classifier(dataset, validation_dataset, self._build_options(), context)
        self.classifier_, _ = build_run_results(
            run, validation_dataset, context, title="Text classifier"
        )
        return self

    def _build_options(self) -> ClassifierOptions:
        return ClassifierOptions(
            metric=self.metric,
            models=_convert_to_strings(self.model),
            encoders=_convert_to_strings(self.encoder),
            recipe=None if self.recipe is None else os.fspath(self.recipe),
            settings=self.settings or {},
            seed=self.seed,
            device=self.device,
            positive_label=self.positive_label,
        )

    def _repr_html_(self) -> str:
        """Return what a notebook shows: the run's summary, or else scikit-learn's diagram."""
        from textlathe.report.notebook import render_summary  # imports Jinja

        results = getattr(self, "results_", None)
        return str(estimator_html_repr(self)) if results is None else render_summary(results)

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        """Override BaseEstimator's method, which Jupyter prefers to _repr_html_."""
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags


def _convert_to_strings(value: StrPath | Sequence[StrPath] | None) -> tuple[str, ...]:
    """Normalize a parameter that takes no name, one name or several."""
    if isinstance(value, str | os.PathLike):
        return (os.fspath(value),)
    return tuple(os.fspath(name) for name in value or ())
