"""The methods of a fitted or loaded TextClassifier, which convert X and y for its Classifier."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from textlathe.data.dataset import LabeledDataset
from textlathe.data.frames import convert_to_dataset, convert_to_inputs
from textlathe.data.inputs import InputBatch
from textlathe.errors import InputError
from textlathe.inference.classifier import Classifier
from textlathe.inference.drift.analysis import analyze_drift, require_profile
from textlathe.inference.drift.new_rows import convert_to_new_rows
from textlathe.inference.embedding import convert_to_single_texts, embed_with_member
from textlathe.inference.explanation import WordAttribution
from textlathe.inference.label_errors import LabelError, read_label_errors
from textlathe.inference.text_redaction import remove_texts_from_results
from textlathe.runs.drift_results import DriftResult
from textlathe.runs.results import ClassifierResults
from textlathe.runtime.array_types import BoolArray, FloatArray
from textlathe.runtime.console import ProgressLogger
from textlathe.storage.layout import METRICS_FILE, StrPath
from textlathe.storage.migrations import migrate_classifier_results
from textlathe.tasks.calibration import ConfidenceThreshold
from textlathe.tasks.labels import Label, get_target_labels
from textlathe.tasks.operating_points import OperatingPoint, parse_requirement
from textlathe.tasks.results import EvaluationResult


class FittedMethodsMixin:
    """The part of TextClassifier that needs a trained model. Before that, it raises NotFittedError.

    Every method that takes X raises InputError if X does not have the form of the training data.
    """

    verbose: bool
    classifier_: Classifier

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of predict_proba."""
        labels = self._get_classifier().task.labels
        label_types = set(map(type, labels))
        needs_object_dtype = len(label_types) > 1 or str in label_types
        return np.array(labels, dtype=object if needs_object_dtype else None)

    @property
    def results_(self) -> ClassifierResults | None:
        """The metrics of the run, as metrics.json holds them. An export has none."""
        metrics_json = self._get_classifier().artifacts.get(METRICS_FILE)
        if metrics_json is None:
            return None
        results: ClassifierResults = json.loads(metrics_json)
        return remove_texts_from_results(migrate_classifier_results(results))

    def predict(
        self,
        X: object,
        *,
        min_recall: float | None = None,
        min_precision: float | None = None,
        positive_label: Label | None = None,
    ) -> NDArray[Any]:
        """Predict the label of each text.

        Args:
            X: The texts.
            min_recall: If given, predict the positive label wherever its probability reaches
                the threshold of find_operating_point(min_recall=min_recall).
            min_precision: The same for a required precision.
            positive_label: The positive label for this call, instead of the model's.

        Returns:
            One label for each row. A multi-label model returns a list of labels for each row, or
            a matrix of 0/1 indicators if it was trained on one.

        Raises:
            InputError: No threshold reaches min_recall or min_precision.
        """
        requirement = parse_requirement(min_recall=min_recall, min_precision=min_precision)
        classifier = self._get_classifier().replace_positive_label(positive_label)
        classifier = classifier.apply_requirement(requirement)
        task = classifier.task
        targets = task.predict_targets(classifier.compute_probabilities(self._convert_inputs(X)))
        if task.is_single_label:
            return np.asarray(self.classes_[targets])
        if len(classifier.columns.label) > 1:
            return targets
        label_lists = (list(get_target_labels(row)) for row in task.decode_targets(targets))
        return np.fromiter(label_lists, object)

    def predict_proba(self, X: object) -> FloatArray:
        """Predict the probability of each label.

        Args:
            X: The texts.

        Returns:
            An array of shape [rows, labels], with columns in the order of classes_.
        """
        return self._get_classifier().compute_probabilities(self._convert_inputs(X))

    def evaluate(
        self,
        X: object,
        y: object,
        min_accuracy: float | None = None,
        *,
        min_recall: float | None = None,
        min_precision: float | None = None,
        positive_label: Label | None = None,
    ) -> EvaluationResult:
        """Compute the metrics that `textlathe evaluate --json` prints.

        Args:
            X: The texts.
            y: Their labels. Rows without a label are skipped.
            min_accuracy: If given, also report the coverage and accuracy at its threshold.
            min_recall: If given, predict the positive label wherever its probability reaches
                the threshold of find_operating_point(min_recall=min_recall).
            min_precision: The same for a required precision.
            positive_label: The positive label for this call, instead of the model's.

        Returns:
            The metrics by name, overall and for each class.

        Raises:
            InputError: The data is invalid, or no threshold reaches the requested minimum.
        """
        requirement = parse_requirement(
            min_recall=min_recall, min_precision=min_precision, min_accuracy=min_accuracy
        )
        dataset = self._convert_dataset(X, y)
        logger = ProgressLogger(self.verbose)
        for warning in dataset.warnings:
            logger.log_info(warning)
        classifier = self._get_classifier().replace_positive_label(positive_label)
        classifier = classifier.apply_requirement(requirement)
        return classifier.evaluate_dataset(dataset, min_accuracy, logger.log_info)

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """Compute the accuracy on all labeled rows, including any that the model trained on.

        Unlike scikit-learn's implementation, this accepts lists of labels, and matches other
        spellings of the model's labels, such as "1.0" for 1.

        Args:
            X: The texts.
            y: Their labels. Rows without a label are skipped.
            sample_weight: A weight for each row of X.

        Returns:
            The weighted fraction of the rows whose prediction is correct.
        """
        classifier = self._get_classifier()
        dataset = self._convert_dataset(X, y)
        weights = None
        if sample_weight is not None:
            check_consistent_length(y, sample_weight)
            weights = np.asarray(sample_weight, dtype=float)[dataset.row_numbers]
        is_correct = classifier.score_dataset(dataset).mark_correct()
        return float(np.average(is_correct, weights=weights))

    def threshold(self, min_accuracy: float) -> ConfidenceThreshold:
        """Find the confidence at which predictions reach an accuracy.

        Args:
            min_accuracy: The required accuracy on the rows at or above the threshold.

        Returns:
            The threshold, with its coverage and accuracy bound on the validation rows.

        Raises:
            InputError: No threshold reaches min_accuracy.
        """
        return self._get_classifier().risk_coverage.require_threshold(min_accuracy)

    def find_operating_point(
        self,
        *,
        min_recall: float | None = None,
        min_precision: float | None = None,
        positive_label: Label | None = None,
    ) -> OperatingPoint:
        """Find the positive label's decision threshold for a required recall or precision.

        Args:
            min_recall: The value that the 90% lower confidence bound of the recall must reach.
            min_precision: The same for the precision. Pass either this or min_recall.
            positive_label: The positive label for this call, instead of the model's.

        Returns:
            The threshold, with its precision, recall and their bounds on the validation rows.

        Raises:
            InputError: No threshold reaches the requested minimum.
        """
        requirement = parse_requirement(min_recall=min_recall, min_precision=min_precision)
        if requirement is None:
            raise InputError("find_operating_point needs min_recall or min_precision.")
        classifier = self._get_classifier().replace_positive_label(positive_label)
        return classifier.require_operating_point(requirement)

    def unsure(self, X: object, min_accuracy: float) -> BoolArray:
        """Mark the rows to abstain on, so that the other predictions reach an accuracy.

        Args:
            X: The texts.
            min_accuracy: The required accuracy on the rows that are not marked.

        Returns:
            For each row, whether it is out of scope or below threshold(min_accuracy).

        Raises:
            InputError: No threshold reaches min_accuracy.
        """
        classifier = self._get_classifier()
        predictions = classifier.compute_predictions(self._convert_inputs(X))
        return classifier.find_unsure(predictions, min_accuracy)

    def out_of_scope(self, X: object) -> BoolArray:
        """Mark the texts that are unlike the training data, and so probably fit no label.

        Args:
            X: The texts.

        Returns:
            For each row, whether its out_of_scope_score reaches the model's threshold.

        Raises:
            InputError: An earlier release saved the model without a detector.
        """
        predictions = self._get_classifier().compute_predictions(self._convert_inputs(X))
        predictions.require_out_of_scope_scores()
        return predictions.is_out_of_scope

    def out_of_scope_score(self, X: object) -> FloatArray:
        """Score how unlike the training data each text is.

        Args:
            X: The texts.

        Returns:
            For each row, the estimated fraction of in-scope texts that are less unusual.

        Raises:
            InputError: An earlier release saved the model without a detector.
        """
        predictions = self._get_classifier().compute_predictions(self._convert_inputs(X))
        return predictions.require_out_of_scope_scores()

    def explain(self, X: object) -> list[list[WordAttribution]]:
        """Attribute each prediction to words, by occlusion. This is far slower than predict.

        Args:
            X: The texts.

        Returns:
            For each row, the words that support its prediction, by descending weight.
        """
        classifier = self._get_classifier()
        inputs = self._convert_inputs(X)
        targets = classifier.task.predict_targets(classifier.compute_probabilities(inputs))
        return classifier.explain_inputs(inputs, targets)

    def truncated(self, X: object) -> BoolArray:
        """Find the rows that exceed the token limit of any member's network.

        Args:
            X: The texts.

        Returns:
            For each row, whether a network reads only part of it.
        """
        return self._get_classifier().find_truncated_inputs(self._convert_inputs(X))

    def label_errors(self, X: object, y: object) -> list[LabelError]:
        """List the training rows whose label is probably wrong.

        Args:
            X: The texts that were passed to fit.
            y: The labels that were passed to fit.

        Returns:
            A record for each flagged row, with its text, label and suggestion, by ascending
            label_probability.

        Raises:
            InputError: X and y are not the training data, or fit was given validation data.
        """
        return read_label_errors(self._get_classifier().artifacts, self._convert_dataset(X, y))

    def embed(self, X: object, *, member: str | None = None) -> FloatArray:
        """Embed texts with the model's own encoder, as that member reads them.

        Args:
            X: The texts. A model of pairs takes single texts here too.
            member: The name of a `probe` or `encoder` member. The default is the first one
                with a transformer, or else the first one with a static table.

        Returns:
            A float32 array of shape [rows, embedding size], whose rows have unit length.

        Raises:
            InputError: The model has no member with an encoder, or none by that name.
        """
        classifier = self._get_classifier()
        has_pairs = classifier.columns.pair is not None
        inputs = convert_to_single_texts(X) if has_pairs else self._convert_inputs(X)
        return embed_with_member(classifier.members, member, inputs)

    def drift(self, X: object, *, groups: object = None) -> DriftResult:
        """Check whether new texts still resemble the training data.

        Args:
            X: The texts. They need no labels.
            groups: The customer or thread of each row, so that related rows do not count as
                independent evidence. The default is the training data's group_column, if X has it.

        Returns:
            The verdict and its evidence, as `textlathe drift --json` prints them.

        Raises:
            InputError: X has no rows, or an earlier release trained the model.
        """
        classifier = self._get_classifier()
        group_column = require_profile(classifier).group_column
        rows = convert_to_new_rows(X, groups, classifier.columns, default_group_column=group_column)
        return analyze_drift(classifier, [rows], "X").result

    def save(self, directory: StrPath, *, overwrite: bool = False) -> None:
        """Write a model directory, which textlathe.load and the command line can open.

        The directory contains none of the texts. The examples page, which quotes some, is written
        beside it.

        Args:
            directory: The model directory. It is created if necessary.
            overwrite: Whether to replace a model that is already there.

        Raises:
            InputError: The directory holds a model and overwrite is false, or saving would replace
                files that textlathe did not write.
        """
        self._get_classifier().save(Path(directory), overwrite=overwrite)

    def _get_classifier(self) -> Classifier:
        # check_is_fitted builds the estimator's tags, which takes as long as a short prediction.
        if "classifier_" not in vars(self):
            check_is_fitted(self)
        return self.classifier_

    def _convert_inputs(self, X: object) -> InputBatch:
        return convert_to_inputs(X, model_columns=self._get_classifier().columns)[0]

    def _convert_dataset(self, X: object, y: object) -> LabeledDataset:
        """Return the labeled rows, with their labels resolved against the model's."""
        classifier = self._get_classifier()
        return convert_to_dataset(
            X, y, model_columns=classifier.columns, model_labels=classifier.task.labels
        )
