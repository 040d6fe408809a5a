"""Find pretrained models in a local directory or the hub cache, and download missing ones."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from time import monotonic
from weakref import WeakSet

import huggingface_hub
from huggingface_hub import constants

from textlathe.errors import InputError
from textlathe.runtime import hub_download
from textlathe.runtime.time_budget import TimeBudget

_PROBE_TIMEOUT_SECONDS = 3
_POLL_SECONDS = 0.1
# A download fails after this long without progress. HF_HUB_DOWNLOAD_TIMEOUT can raise the limit.
_STALL_TIMEOUT_SECONDS = 30
# In a timed run, a stall may use this fraction of the remaining budget, but at least the minimum.
_STALL_BUDGET_FRACTION = 1 / 3
_MIN_STALL_TIMEOUT_SECONDS = 5

# The budget of the enclosing guard_download block, and its remaining seconds on entry.
_active_budget: ContextVar[tuple[TimeBudget, float]] = ContextVar("active_budget")
# Runs in which a download stalled, so that they skip the remaining downloads of their plan.
_stalled_budgets: WeakSet[TimeBudget] = WeakSet()
# Cached models whose missing configuration files this process has requested once already.
_visited_snapshots: set[Path] = set()


class ModelUnavailableError(InputError):
    """A pretrained model could not be fetched or opened."""

    def __init__(self, model: str, reason: str) -> None:
        super().__init__(model, reason)
        self.model = model
        self.reason = reason

    def __str__(self) -> str:
        return f"The model {self.model} could not be opened: {self.reason.rstrip('.')}."


def is_hub_reachable() -> bool:
    """Send one request with a short timeout, because a download would retry for minutes."""
    try:
        response = huggingface_hub.get_session().head(
            constants.ENDPOINT, timeout=_PROBE_TIMEOUT_SECONDS
        )
    except Exception:  # offline mode, DNS, proxy, TLS, timeout: these share no base class
        return False
    return bool(response.status_code < 500)


@contextmanager
def guard_download(model: str, budget: TimeBudget) -> Iterator[None]:
    """Wrap the opening of model. A download does not count against budget, but a stall does."""
    if is_available_locally(model):
        yield
        return
    if budget in _stalled_budgets:
        raise ModelUnavailableError(model, "it is not cached, and the hub stalled earlier on")
    with _active_budget.set((budget, budget.remaining_seconds)), budget.pause():
        if not is_hub_reachable():
            raise ModelUnavailableError(
                model, "it is not a directory, it is not cached, and the hub cannot be reached"
            )
        yield


@contextmanager
def translate_errors(model: str) -> Iterator[None]:
    """Turn any error in reading the files of model into a ModelUnavailableError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # transformers, tokenizers and safetensors share no base class
        first_line = str(error).strip().partition("\n")[0]
        reason = f"its files lack {first_line}" if isinstance(error, KeyError) else first_line
        raise ModelUnavailableError(model, reason) from error


def split_revision(model: str) -> tuple[str, str | None]:
    """Split name@revision. The path of an existing directory can contain "@" itself."""
    name, _, revision = model.partition("@")
    return (model, None) if not revision or Path(model).is_dir() else (name, revision)


def join_revision(model: str, revision: str | None) -> str:
    """Return name@revision in place of any revision that model has. A directory has none."""
    if revision is None or Path(model).is_dir():
        return model
    return f"{split_revision(model)[0]}@{revision}"


def find_cached_revision(model: str) -> str | None:
    """Return the commit that a hub model resolves to in the cache, or None for a directory."""
    snapshot_directory = None if Path(model).is_dir() else _find_snapshot_directory(model)
    return snapshot_directory.name if snapshot_directory else None


def is_available_locally(model: str) -> bool:
    """Return whether model is a directory, or a hub model with its tokenizer and weights cached."""
    if Path(model).is_dir():
        return True
    if _find_snapshot_directory(model) is None:
        return False
    find_file = partial(_find_cached_file, model)
    try:
        directories = hub_download.list_weight_directories(find_file(hub_download.MODULES_FILE))
        tokenizer_files = (hub_download.TOKENIZER_FILE, *hub_download.VOCABULARY_FILES)
        return any(find_file(str(directories[0] / name)) for name in tokenizer_files) and all(
            hub_download.resolve_weights(find_file, directory) for directory in directories
        )
    except (ValueError, KeyError) as error:
        raise ModelUnavailableError(model, f"its cached index is corrupt: {error}") from None


def has_unknown_modules(model: str) -> bool:
    """Return whether the cache does not record if a hub model has modules.json.

    transformers and earlier releases of textlathe cache a model without requesting that file.
    """
    return not Path(model).is_dir() and _look_up_cache(model, hub_download.MODULES_FILE) is None


def fetch_model(model: str, *, config_only: bool = False) -> Path:
    """Return a local directory with the files of model, downloading them if they are not cached.

    model is a directory, a hub name, or name@revision. A cached branch is never updated.
    """
    if Path(model).is_dir():
        return Path(model)
    directory = _find_snapshot_directory(model)
    if directory is None or not (config_only or is_available_locally(model)):
        _download_with_watchdog(model, config_only)
    elif directory not in _visited_snapshots and not _has_cached_configuration(model):
        _visited_snapshots.add(directory)
        if is_hub_reachable():
            with suppress(ModelUnavailableError):  # Callers check has_unknown_modules.
                _download_with_watchdog(model, config_only=True)
    directory = _find_snapshot_directory(model)
    if directory is None:
        raise ModelUnavailableError(model, f"it was removed from {constants.HF_HUB_CACHE}")
    return directory


def _find_snapshot_directory(model: str) -> Path | None:
    paths = (_find_cached_file(model, file_name) for file_name in hub_download.ROOT_FILES)
    return next((path.parent for path in paths if path), None)


def _has_cached_configuration(model: str) -> bool:
    """Return whether each configuration file is either cached or known not to exist."""
    unknown_files = []

    def find_file(file_name: str) -> Path | None:
        if _look_up_cache(model, file_name) is None:
            unknown_files.append(file_name)
        return _find_cached_file(model, file_name)

    with translate_errors(model):
        hub_download.resolve_configuration(find_file)
    return not unknown_files


def _find_cached_file(model: str, file_name: str) -> Path | None:
    path = _look_up_cache(model, file_name)
    return Path(path) if isinstance(path, str) else None


def _look_up_cache(model: str, file_name: str) -> object:
    """Return the file's path, a sentinel if it is known not to exist, or None if it is unknown."""
    name, revision = split_revision(model)
    try:
        return huggingface_hub.try_to_load_from_cache(name, file_name, revision=revision)
    except ValueError:  # not a hub name
        return None


def _download_with_watchdog(model: str, config_only: bool) -> None:
    """Run hub_download.py, and kill it if the model's cache directory stops growing."""
    if constants.is_offline_mode():
        raise ModelUnavailableError(model, "it is not cached, and HF_HUB_OFFLINE is set")
    budget, remaining_seconds = _active_budget.get((TimeBudget(), float("inf")))
    stall_timeout = min(
        max(_STALL_TIMEOUT_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT),
        max(_MIN_STALL_TIMEOUT_SECONDS, _STALL_BUDGET_FRACTION * remaining_seconds),
    )
    with _start_download(model, config_only, stall_timeout) as process:
        try:
            idle_seconds = _wait_for_exit_or_stall(process, model, stall_timeout)
            is_stalled = process.returncode is None
        finally:
            process.kill()
        reason = process.communicate()[0].strip()
    if process.returncode == 0:
        return
    budget.set_elapsed_seconds(budget.elapsed_seconds + idle_seconds)
    if is_stalled:
        _stalled_budgets.add(budget)
        _remove_partial_files(model)
        reason = (
            f"the download from {constants.ENDPOINT} stalled or was interrupted, with no progress "
            f"for {stall_timeout:.0f} s. Check the connection and try again"
        )
    raise ModelUnavailableError(model, reason or f"the download exited with {process.returncode}")


def _start_download(model: str, config_only: bool, stall_timeout: float) -> subprocess.Popen[str]:
    environment = os.environ | {
        "HF_ENDPOINT": constants.ENDPOINT,
        "HF_HUB_CACHE": str(constants.HF_HUB_CACHE),
        "HF_HUB_ETAG_TIMEOUT": str(min(constants.HF_HUB_ETAG_TIMEOUT, int(stall_timeout))),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",  # Xet buffers in memory, which would look like a stall.
        "PYTHONIOENCODING": "utf-8",
    }
    # -P keeps sibling modules, such as cache.py, from shadowing top-level ones.
    command = [sys.executable, "-P", hub_download.__file__]
    name, revision = split_revision(model)
    # The cached commit, so that a partly cached model is completed from the same revision.
    revision = find_cached_revision(model) or revision or constants.DEFAULT_REVISION
    command += [name, revision, "config" if config_only else "all"]
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, encoding="utf-8"
    )


def _wait_for_exit_or_stall(
    process: subprocess.Popen[str], model: str, stall_timeout: float
) -> float:
    """Return the seconds since the last progress. The process still runs if it stalled."""
    # A high-water mark, because a download that keeps restarting makes no progress.
    max_cache_bytes = _count_cache_bytes(model)
    last_progress_time = monotonic()
    while process.returncode is None and monotonic() - last_progress_time < stall_timeout:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
        cache_bytes = _count_cache_bytes(model)
        if cache_bytes > max_cache_bytes:
            max_cache_bytes = cache_bytes
            last_progress_time = monotonic()
    return monotonic() - last_progress_time


def _count_cache_bytes(model: str) -> int:
    byte_count = 0
    for path in _list_cache_entries(model):
        with suppress(OSError):  # A finished file is renamed.
            byte_count += 1 + path.stat().st_size  # An empty "not found" marker is progress too.
    return byte_count


def _remove_partial_files(model: str) -> None:
    """The hub client never resumes them. After a stall, none of them is still growing."""
    for path in _list_cache_entries(model):
        if path.suffix == ".incomplete":
            with suppress(OSError):
                path.unlink()


def _list_cache_entries(model: str) -> list[Path]:
    from huggingface_hub.file_download import repo_folder_name  # slow to import

    try:
        directory_name = repo_folder_name(repo_id=split_revision(model)[0], repo_type="model")
    except ValueError:  # Not a hub name, which the subprocess reports.
        return []
    return list(Path(constants.HF_HUB_CACHE, directory_name).rglob("*"))
