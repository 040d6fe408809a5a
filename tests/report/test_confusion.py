"""The selection, order and shading of a confusion matrix."""

from textlathe.report.confusion import ConfusionCount, GridCell, build_confusion_layout


def test_confused_classes_are_adjacent_and_errors_have_their_own_scale(make_metrics):
    counts = [(index, index, 96) for index in range(8)] + [(0, 7, 4), (2, 5, 3), (7, 3, 1)]
    layout = build_confusion_layout(make_metrics(list("abcdefgh"), counts))
    assert layout.class_indices == [3, 7, 0, 2, 5, 1, 4, 6]
    largest_error = ConfusionCount(true_index=0, predicted_index=7, row_count=4, fraction=0.04)
    assert GridCell(row=2, column=1, intensity=1.0, confusion=largest_error) in layout.cells


def test_few_classes_keep_their_order_and_share_one_scale(make_metrics):
    layout = build_confusion_layout(make_metrics(list("abc"), [(0, 0, 9), (0, 2, 1), (1, 1, 5)]))
    cells = [(cell.row, cell.column, cell.intensity) for cell in layout.cells]
    assert cells == [(0, 0, 0.9), (0, 2, 0.1), (1, 1, 1.0)]


def test_subset_of_many_classes_starts_with_the_most_confused(make_metrics):
    labels = [f"class-{index}" for index in range(1000)]
    counts = [(index, index, 1) for index in range(1000)] + [(900, 500, 3)]
    layout = build_confusion_layout(make_metrics(labels, counts))
    assert set(layout.class_indices[:2]) == {500, 900}
