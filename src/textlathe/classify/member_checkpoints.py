"""Save each finished member in the run state's directory, so that a resumed run skips it."""

import shutil
from typing import Any, TypedDict

import numpy as np
from safetensors.numpy import load_file

from textlathe.classify.ensemble import MemberResult
from textlathe.classify.members import Fitted, parse_member
from textlathe.classify.members.reduced_fit import ReducedFit
from textlathe.inference.scorers.registry import describe_scorer, load_scorer
from textlathe.runs.run_state import RunState
from textlathe.storage.manifest import MemberRecord
from textlathe.storage.model_directory import translate_load_errors
from textlathe.storage.serialization import write_arrays
from textlathe.training.history import TrainingCurves

_ARRAYS_FILE = "out-of-fold.safetensors"


class _CheckpointEntry(TypedDict):
    """The JSON fields of a MemberResult and of its Fitted."""

    name: str
    reason: str
    seconds: float
    finished_at: float
    member: dict[str, Any]
    scorer: MemberRecord
    train_row_count: int
    max_tokens: int | None
    truncated_fraction: float | None
    curve: TrainingCurves | None
    parameter_counts: dict[str, int] | None


def save_member_checkpoint(result: MemberResult, member_index: int, run_state: RunState) -> None:
    """Save result, and delete the member's training checkpoint, which it supersedes."""
    if run_state.directory is None:
        return
    fitted = result.fitted
    directory = run_state.directory / f"member-{member_index}"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    fitted.scorer.save(directory)
    arrays = {"row_indices": fitted.out_of_fold_indices, "logits": fitted.out_of_fold_logits}
    if fitted.token_lengths is not None:
        arrays["token_lengths"] = np.asarray(fitted.token_lengths)
    if fitted.out_of_fold_distances is not None:
        arrays["distances"] = fitted.out_of_fold_distances
    write_arrays(directory / _ARRAYS_FILE, **arrays)
    if fitted.reduced_fit is not None:
        fitted.reduced_fit.save(directory)
    entry = _CheckpointEntry(
        name=result.name,
        reason=result.reason,
        seconds=result.seconds,
        finished_at=result.finished_at,
        member=fitted.member.to_dict(),
        scorer=describe_scorer(result.name, fitted.scorer),
        train_row_count=fitted.train_row_count,
        max_tokens=fitted.max_tokens,
        truncated_fraction=fitted.truncated_fraction,
        curve=fitted.curve,
        parameter_counts=fitted.parameter_counts,
    )
    # The entry commits the checkpoint: without it, a partly written directory is ignored.
    run_state.put(directory.name, entry)
    directory.with_suffix(".pt").unlink(missing_ok=True)


def load_member_checkpoint(
    member_index: int, run_state: RunState, device_name: str
) -> MemberResult | None:
    """Return the saved result of the member at member_index, or None if it has not finished."""
    key = f"member-{member_index}"
    entry: _CheckpointEntry | None = run_state.get(key)
    if run_state.directory is None or entry is None:
        return None
    directory = run_state.directory / key
    with translate_load_errors(directory):
        arrays = load_file(directory / _ARRAYS_FILE)
        fitted = Fitted(
            member=parse_member(entry["member"]),
            scorer=load_scorer(entry["scorer"], directory, device_name),
            out_of_fold_indices=arrays["row_indices"],
            out_of_fold_logits=arrays["logits"],
            train_row_count=entry["train_row_count"],
            max_tokens=entry["max_tokens"],
            truncated_fraction=entry["truncated_fraction"],
            curve=entry["curve"],
            parameter_counts=entry["parameter_counts"],
            token_lengths=arrays.get("token_lengths"),
            out_of_fold_distances=arrays.get("distances"),
            reduced_fit=ReducedFit.load(directory),
        )
        return MemberResult(
            name=entry["name"],
            fitted=fitted,
            reason=entry["reason"],
            seconds=entry["seconds"],
            finished_at=entry["finished_at"],
        )
