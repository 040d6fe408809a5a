"""Download a model's files into the hub cache. hub.py runs this file in a subprocess.

The hub client retries a stalled request for minutes and cannot be cancelled, but a process can be
killed. On failure, the cause is printed to stdout. This file imports nothing from textlathe.
Every run imports it for its file names, so the slow HTTP modules are imported where they are used.
"""

import errno
import json
import signal
import sys
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path, PurePosixPath

import huggingface_hub
from huggingface_hub import constants

CONFIG_FILE = "config.json"
TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
SAFETENSORS_FILE = "model.safetensors"
# Those of sentence-transformers.
MODULES_FILE = "modules.json"
LIBRARY_CONFIG_FILE = "config_sentence_transformers.json"
TRANSFORMER_CONFIG_FILE = "sentence_bert_config.json"
ROOT_FILES = (CONFIG_FILE, MODULES_FILE)  # A model has at least one of them.

VOCABULARY_FILES = (
    "vocab.txt",
    "vocab.json",
    "sentencepiece.bpe.model",
    "spm.model",
    "spiece.model",
    "tokenizer.model",
)
_OPTIONAL_FILES = (
    "special_tokens_map.json",
    "added_tokens.json",
    "generation_config.json",
)
_WEIGHT_FILES = (  # In the order in which transformers prefers them.
    SAFETENSORS_FILE,
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# The watchdog sees progress only when a chunk is written, and the client's default is 10 MB.
_CHUNK_BYTES = 64 * 1024


type FileResolver = Callable[[str], Path | None]  # returns None if the file does not exist


def get_module_directory(entry: dict[str, str]) -> PurePosixPath:
    """Return the directory of an entry of modules.json, relative to the model's own."""
    directory = PurePosixPath(entry["path"])
    if directory.is_absolute() or ".." in directory.parts:
        raise ValueError(f"its {MODULES_FILE} has the path {entry['path']!r}, outside the model")
    return directory


def list_weight_directories(modules_path: Path | None) -> list[PurePosixPath]:
    """Return the directory of the backbone, and then that of each dense module."""
    if modules_path is None:
        return [PurePosixPath()]
    first, *others = json.loads(modules_path.read_text(encoding="utf-8"))
    dense_entries = [entry for entry in others if entry["type"].endswith(".Dense")]
    return list(map(get_module_directory, [first, *dense_entries]))


def resolve_configuration(resolve_file: FileResolver) -> None:
    """Call resolve_file on each file that describes the model."""
    resolve_file(CONFIG_FILE)
    modules_path = resolve_file(MODULES_FILE)
    backbone_directory = list_weight_directories(modules_path)[0]
    resolve_file(str(backbone_directory / TOKENIZER_CONFIG_FILE))
    if modules_path is not None:
        resolve_file(LIBRARY_CONFIG_FILE)
        resolve_file(str(backbone_directory / TRANSFORMER_CONFIG_FILE))
        for entry in json.loads(modules_path.read_text(encoding="utf-8")):
            resolve_file(str(get_module_directory(entry) / CONFIG_FILE))


def resolve_weights(resolve_file: FileResolver, directory: PurePosixPath) -> bool:
    """Call resolve_file on the preferred weight file and its shards; return whether all exist."""
    for file_name in _WEIGHT_FILES:
        if path := resolve_file(str(directory / file_name)):
            if not file_name.endswith(".index.json"):
                return True
            shard_names = json.loads(path.read_text(encoding="utf-8"))["weight_map"].values()
            return all(resolve_file(str(directory / name)) for name in sorted(set(shard_names)))
    return False


def download_model(model: str, revision: str, *, config_only: bool) -> None:
    """Download the backbone's weights last, so that cached weights imply a complete download."""
    snapshot_directory = _download_first_file(model, revision).parent
    commit = snapshot_directory.name

    def download_if_present(file_name: str) -> Path | None:
        absence_marker = snapshot_directory.parents[1] / ".no_exist" / commit / file_name
        if absence_marker.exists():
            return None
        try:
            return Path(huggingface_hub.hf_hub_download(model, file_name, revision=commit))
        except OSError as error:
            if _get_http_status(error) != HTTPStatus.NOT_FOUND:
                raise
        # A mirror's 404 lacks the X-Error-Code header, without which the client writes no marker.
        absence_marker.parent.mkdir(parents=True, exist_ok=True)
        absence_marker.touch()
        return None

    resolve_configuration(download_if_present)
    if config_only:
        return
    weight_directories = list_weight_directories(download_if_present(MODULES_FILE))

    def download_backbone_file(file_name: str) -> Path | None:
        return download_if_present(str(weight_directories[0] / file_name))

    for file_name in _OPTIONAL_FILES:
        download_backbone_file(file_name)
    if not download_backbone_file(TOKENIZER_FILE):
        download_backbone_file("merges.txt")
        if not [name for name in VOCABULARY_FILES if download_backbone_file(name)]:
            raise FileNotFoundError("the repository has no tokenizer")
    for directory in reversed(weight_directories):
        if not resolve_weights(download_if_present, directory):
            raise FileNotFoundError("the repository has no complete safetensors or PyTorch weights")


def _download_first_file(model: str, revision: str) -> Path:
    """Resolve revision to a commit. A static table can have modules.json and no config.json."""
    try:
        return Path(huggingface_hub.hf_hub_download(model, CONFIG_FILE, revision=revision))
    except OSError as error:
        if _get_http_status(error) != HTTPStatus.NOT_FOUND:
            raise
    return Path(huggingface_hub.hf_hub_download(model, MODULES_FILE, revision=revision))


def describe_failure(model: str, revision: str, error: BaseException) -> str:
    """Return the cause of a failed download of model, and the remedy where there is one."""
    from http.client import responses

    from huggingface_hub import errors

    causes = list(_iterate_causes(error))
    status = _get_http_status(error)
    if isinstance(error, errors.GatedRepoError):
        return (
            f"it is gated. Request access at {constants.ENDPOINT}/{model}, then run "
            "`hf auth login` or set HF_TOKEN"
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"the repository has no {CONFIG_FILE}"
    is_unknown_revision = status == HTTPStatus.NOT_FOUND and revision != constants.DEFAULT_REVISION
    if is_unknown_revision and not isinstance(error, errors.RepositoryNotFoundError):
        return f"the hub has no revision {revision} of {model}"
    is_unknown_name = isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
    if is_unknown_name or status == HTTPStatus.NOT_FOUND:
        return (
            "it is not a directory, and the hub has no public model by this name. A hub name "
            "has the form OWNER/MODEL, and a private model needs `hf auth login` or HF_TOKEN"
        )
    if status is not None:
        return f"the hub returned HTTP {status} {responses.get(status, '')}".strip()
    for cause in causes:
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            return f"the hub cache {constants.HF_HUB_CACHE} cannot be written: {cause.strerror}"
    if type(error) is FileNotFoundError:
        return str(error)
    detail = str(causes[-1]).strip().partition("\n")[0] or type(causes[-1]).__name__
    return f"the download failed or was interrupted: {detail}"


def _get_http_status(error: BaseException) -> int | None:
    from huggingface_hub import errors

    for cause in _iterate_causes(error):
        if isinstance(cause, errors.HfHubHTTPError):
            return int(cause.response.status_code)
    return None


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the parent kills this process.
    constants.DOWNLOAD_CHUNK_SIZE = _CHUNK_BYTES
    model, revision, scope = sys.argv[1:]
    try:
        download_model(model, revision, config_only=scope == "config")
    except Exception as error:  # The hub client and its HTTP library share no base class.
        print(describe_failure(model, revision, error))
        sys.exit(1)


if __name__ == "__main__":
    main()
