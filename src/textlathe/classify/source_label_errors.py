"""Relate label errors to the training file, whose rows a run can exclude, relabel and add to."""

from textlathe.classify.label_errors import LabelErrorRanking
from textlathe.data.dataset import LabeledDataset


def exclude_corrected_rows(
    ranking: LabelErrorRanking, training: LabeledDataset
) -> LabelErrorRanking:
    """Return ranking without the rows whose label comes from a correction."""
    is_corrected = training.is_corrected
    flagged_rows = [row for row in ranking["suspects"] if not is_corrected[row.row_index]]
    return {**ranking, "suspects": flagged_rows}


def index_source_rows(ranking: LabelErrorRanking, training: LabeledDataset) -> LabelErrorRanking:
    """Return ranking for the rows as they were read, so that label-errors needs only the file."""
    origin = training.get_origin()
    flagged_rows = [
        row._replace(row_index=int(origin.row_indices[row.row_index]))
        for row in ranking["suspects"]
    ]
    return {**ranking, "data": origin.digest, "suspects": flagged_rows}
