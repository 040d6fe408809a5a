"""Format predicted and true targets as table cells, with one type for the whole column."""

from collections.abc import Iterable
from pathlib import Path

from textlathe.data.io.cells import Cell
from textlathe.data.io.writers import supports_lists
from textlathe.data.schema.label_cells import format_target_cell
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.labels import Target, format_label, get_target_labels


class TargetFormatter:
    """Formats the targets of task for output_path, which is None for standard output."""

    def __init__(self, task: ClassificationTask, output_path: Path | None) -> None:
        self._task = task
        self._supports_lists = supports_lists(output_path)
        label_types = set(map(type, task.labels))
        self._has_mixed_types = len(label_types) > 1 and label_types != {int, float}

    def format_target(self, target: Target) -> Cell:
        """Return a label, or a list of labels, which is joined in a format without lists."""
        if not self._supports_lists:
            return format_target_cell(target)
        labels = get_target_labels(target)
        cells = list(map(format_label, labels) if self._has_mixed_types else labels)
        return cells[0] if self._task.is_single_label else cells

    def format_targets(self, targets: Iterable[Target]) -> list[Cell]:
        return list(map(self.format_target, targets))

    def create_sample_cells(self, column_names: list[str]) -> dict[str, Cell]:
        """Return open_writer's sample_cells, since empty lists do not show their item type."""
        if self._task.is_single_label:
            return {}
        return dict.fromkeys(column_names, self.format_target(self._task.labels))
