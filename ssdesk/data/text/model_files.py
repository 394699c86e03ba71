"""The files of a text model: lookup in the bundle and the Hugging Face cache, checksums, download.

huggingface_hub is imported on first use, since its download module takes 0.15 s to import.
"""

import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from ssdesk.assets import RESOURCES
from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, Cancelled, ProgressReporter
from ssdesk.data.scratch import lock_output
from ssdesk.data.text.known_models import KNOWN_MODELS, MODEL_FILE_NAMES
from ssdesk.data.text.polling import start_daemon_call, wait_for_result

BUNDLED_MODEL_DIRECTORY = RESOURCES / "models"
HUB_ID_PATTERN = re.compile(r"(?!.*(--|\.\.|\.git$))\w([\w.-]*\w)?/\w([\w.-]{0,94}\w)?", re.ASCII)
REVISION_PATTERN = re.compile(r"[0-9a-f]{40}")
RESPONSE_TIMEOUT_SECONDS = 4.0
RETRY_DELAY_SECONDS = 300.0
LOADING_STAGE = "Loading the text model"
_ABORT_TIMEOUT_SECONDS = 0.3
_GIT_HASH_LENGTH = 40
_HASH_PATTERN = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# Values for huggingface_hub.constants during a download. No argument can set them.
_HUB_SETTINGS = {
    # The environment's value overrides `etag_timeout`, and a huge one overflows socket timeouts.
    "HF_HUB_ETAG_TIMEOUT": 60,
    # Telemetry describes the user's environment in the User-Agent header.
    "HF_HUB_DISABLE_TELEMETRY": True,
    # Progress and cancellation happen once per chunk of a plain HTTP transfer.
    "HF_HUB_DISABLE_XET": True,
    "DOWNLOAD_CHUNK_SIZE": 1 << 16,
}


class ModelUnavailableError(UserError):
    """The model is not on this computer, and cannot be downloaded now."""


class ModelFiles(NamedTuple):
    directory: Path
    checksum: str  # SHA-256 of the files' SHA-256 hashes.
    byte_count: int
    revision: str  # The hub's commit, or "" for a local directory.


class _Snapshot(NamedTuple):
    directory: Path
    revision: str
    expected_hashes: Sequence[str | None]  # In the order of MODEL_FILE_NAMES.


class _DamagedFileError(Exception):
    def __init__(self, path: Path) -> None:
        self.path = path


def read_local_files(directory: Path, reporter: ProgressReporter) -> ModelFiles:
    if missing_names := _list_missing_files(directory):
        raise UserError(
            f"The directory {directory} has no text model: it lacks {', '.join(missing_names)}.",
            "Choose the directory of a model2vec model.",
        )
    try:
        return _verify_snapshot(_Snapshot(directory, "", [None] * len(MODEL_FILE_NAMES)), reporter)
    except _DamagedFileError as error:
        raise UserError(
            f"The text model's file {error.path} cannot be read.", "Check its permissions."
        ) from error


def fetch_hub_files(
    model_id: str,
    reporter: ProgressReporter,
    *,
    revision: str | None = None,
    ignore_recent_failure: bool = False,
    timeout_seconds: float | None = None,
) -> ModelFiles:
    """Return verified files from the bundle or the cache, or else download them into the cache.

    `revision` defaults to the pinned one, or to "main". `timeout_seconds` limits the wait for the
    hub's first response. After a failure, no process asks the hub for RETRY_DELAY_SECONDS.
    """
    known_model = KNOWN_MODELS.get(model_id)
    revision = revision or (known_model.revision if known_model else "main")
    damaged_paths = []

    def find_intact_files() -> ModelFiles | None:
        for snapshot in _iter_stored_snapshots(model_id, revision):
            try:
                return _verify_snapshot(snapshot, reporter)
            except _DamagedFileError as error:
                damaged_paths.append(error.path)
        return None

    if files := find_intact_files():
        return files
    try:
        with _lock_downloads(reporter):
            # Another process may have finished, or failed, while this one waited for the lock.
            if files := find_intact_files():
                return files
            if not ignore_recent_failure and _has_recent_failure(model_id):
                raise ModelUnavailableError("The download failed a few minutes ago.")
            download = _Download(model_id, revision, timeout_seconds or RESPONSE_TIMEOUT_SECONDS)
            return download.fetch_files(reporter)
    except ModelUnavailableError as error:
        if not damaged_paths:
            raise
        raise UserError(
            f"The text model's file {damaged_paths[0]} is damaged, and could not be replaced.",
            f"{error} Try again with a network connection, or delete the file.",
        ) from error


def remember_directory(files: ModelFiles) -> None:
    """Index a local directory by checksum, so that projects need not store its path."""
    with suppress(OSError):
        _write_state(f"directory-{files.checksum}", bytes(files.directory))


def find_remembered_directory(checksum: str) -> Path | None:
    if _HASH_PATTERN.fullmatch(checksum):
        with suppress(OSError):
            path = _get_state_directory() / f"directory-{checksum}"
            return Path(path.read_text("utf-8", "surrogateescape"))
    return None


def _get_state_directory() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "ssdesk")


def _write_state(name: str, content: bytes) -> None:
    _get_state_directory().mkdir(parents=True, exist_ok=True)
    (_get_state_directory() / name).write_bytes(content)


def _get_failure_name(model_id: str) -> str:
    from huggingface_hub import constants

    return f"failure-{hashlib.sha256(f'{constants.ENDPOINT}/{model_id}'.encode()).hexdigest()}"


def _has_recent_failure(model_id: str) -> bool:
    with suppress(OSError):
        failure_time = (_get_state_directory() / _get_failure_name(model_id)).stat().st_mtime
        return abs(time.time() - failure_time) < RETRY_DELAY_SECONDS
    return False


def _list_missing_files(directory: Path) -> list[str]:
    return [name for name in MODEL_FILE_NAMES if not (directory / name).is_file()]


def _get_pinned_hashes(model_id: str, revision: str) -> Sequence[str] | None:
    model = KNOWN_MODELS.get(model_id)
    return model.file_hashes if model and model.revision == revision else None


def _read_blob_hash(path: Path) -> str | None:
    """A cached file is a symbolic link to a blob named by the hub's hash, where links exist."""
    name = path.readlink().name if path.is_symlink() else ""
    return name if _HASH_PATTERN.fullmatch(name) else None


def _iter_stored_snapshots(model_id: str, revision: str) -> Iterator[_Snapshot]:
    """Yield the bundled copy, then the cached one, if they are complete."""
    pinned_hashes = _get_pinned_hashes(model_id, revision)
    if pinned_hashes and not _list_missing_files(BUNDLED_MODEL_DIRECTORY / model_id):
        yield _Snapshot(BUNDLED_MODEL_DIRECTORY / model_id, revision, pinned_hashes)

    from huggingface_hub import constants

    # The documented cache layout. try_to_load_from_cache would import the download module.
    repository = Path(constants.HF_HUB_CACHE, f"models--{model_id.replace('/', '--')}")
    with suppress(OSError):
        revision = (repository / "refs" / revision).read_text("ascii", "replace")
    directory = repository / "snapshots" / revision
    if REVISION_PATTERN.fullmatch(revision) and not _list_missing_files(directory):
        blob_hashes = [_read_blob_hash(directory / name) for name in MODEL_FILE_NAMES]
        yield _Snapshot(directory, revision, pinned_hashes or blob_hashes)


def _verify_file(path: Path, expected_hash: str | None) -> str:
    """Return the SHA-256. The hub's hash is that for a large file, and git's SHA-1 for others."""
    try:
        with path.open("rb") as file:
            actual_hash = sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if expected_hash and len(expected_hash) == _GIT_HASH_LENGTH:
            content = path.read_bytes()
            actual_hash = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
    except OSError as error:
        raise _DamagedFileError(path) from error
    if expected_hash not in (None, actual_hash):
        raise _DamagedFileError(path)
    return sha256


def _verify_snapshot(snapshot: _Snapshot, reporter: ProgressReporter) -> ModelFiles:
    paths = [snapshot.directory / name for name in MODEL_FILE_NAMES]
    lazy_hashes = map(_verify_file, paths, snapshot.expected_hashes, strict=True)
    hashing = start_daemon_call(lambda: list(lazy_hashes))
    hashes = wait_for_result(hashing, partial(reporter.report_progress, 0.0, LOADING_STAGE))
    checksum = hashlib.sha256("".join(hashes).encode()).hexdigest()
    byte_count = sum(path.stat().st_size for path in paths)
    return ModelFiles(snapshot.directory, checksum, byte_count, snapshot.revision)


@contextmanager
def _lock_downloads(reporter: ProgressReporter) -> Iterator[None]:
    """Exclude other threads and processes, and apply _HUB_SETTINGS meanwhile."""
    from huggingface_hub import constants

    if constants.is_offline_mode():
        raise ModelUnavailableError("HF_HUB_OFFLINE forbids downloads.")
    lock_directory = Path(constants.HF_HUB_CACHE, ".locks")
    on_wait = partial(reporter.report_progress, 0.0, "Waiting for the text model's download")
    try:
        lock_directory.mkdir(parents=True, exist_ok=True)
        with lock_output(lock_directory / "ssdesk", on_wait):
            previous_settings = {name: getattr(constants, name) for name in _HUB_SETTINGS}
            vars(constants).update(_HUB_SETTINGS)
            try:
                yield
            finally:
                vars(constants).update(previous_settings)
    except OSError as error:
        raise ModelUnavailableError(
            f"The cache {constants.HF_HUB_CACHE} cannot be written: {error.strerror}."
        ) from error


class _Download:
    """One model's transfer. It runs in a daemon thread, because name resolution, connecting and
    huggingface_hub's retries cannot be interrupted. The caller's thread enforces the timeouts.
    """

    def __init__(self, model_id: str, revision: str, timeout_seconds: float) -> None:
        self._model_id = model_id
        self._revision = revision
        self._timeout_seconds = timeout_seconds
        self._last_response_time = time.monotonic()
        self._total_bytes = 0
        self._received_bytes = 0
        self._max_received_bytes = 0
        self._is_aborted = False

    def fetch_files(self, reporter: ProgressReporter) -> ModelFiles:
        from huggingface_hub import constants, file_download  # noqa: F401

        self._report_progress(reporter)
        self._last_response_time = time.monotonic()  # The slow imports are not part of the timeout.
        transfer = start_daemon_call(self._transfer_files)
        try:
            files = wait_for_result(transfer, partial(self._poll_transfer, reporter))
        except Exception as error:  # An unusable proxy setting raises even ImportError.
            raise self._convert_error(error, constants.ENDPOINT) from error
        finally:
            self._is_aborted = True
            wait([transfer], _ABORT_TIMEOUT_SECONDS)  # The thread deletes its partial file.
        self._report_progress(reporter)
        return files

    def _convert_error(self, error: Exception, endpoint: str) -> UserError:
        from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError

        if isinstance(error, _DamagedFileError):
            return UserError(
                f"The file {error.path.name} of the text model {self._model_id} is damaged:",
                f"the download from {endpoint} does not match its checksum. Try again later.",
            )
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
        # A known model exists, so these statuses come from a firewall or an incomplete mirror.
        if status in (401, 403, 404) and self._model_id not in KNOWN_MODELS:
            if isinstance(error, RemoteEntryNotFoundError):
                return UserError(
                    f"{self._model_id} is not a model2vec model.",
                    f"Choose a model that has the files {', '.join(MODEL_FILE_NAMES)}.",
                )
            return UserError(
                f"{endpoint} has no public model {self._model_id} (HTTP {status}).",
                "Check the spelling, or download a private model and choose its directory.",
            )
        with suppress(OSError):
            _write_state(_get_failure_name(self._model_id), b"")
        cause = f"HTTP {status}" if status else str(error).partition("\n")[0].rstrip(".")
        return ModelUnavailableError(f"The download from {endpoint} failed: {cause}.")

    def _report_progress(self, reporter: ProgressReporter) -> None:
        size = f" ({self._total_bytes / 1e6:,.0f} MB)" if self._total_bytes else ""
        fraction = self._max_received_bytes / (self._total_bytes or 1)
        reporter.report_progress(fraction, f"Downloading the text model{size}")

    def _poll_transfer(self, reporter: ProgressReporter) -> None:
        self._report_progress(reporter)
        if time.monotonic() - self._last_response_time > self._timeout_seconds:
            raise TimeoutError(f"no response in {self._timeout_seconds:.0f} seconds")

    def _record_chunk(self, byte_count: int) -> None:
        """A restart passes a negative `byte_count`. Repeated bytes do not defer the timeout."""
        self._received_bytes += byte_count
        if self._is_aborted or self._received_bytes > self._max_received_bytes:
            self._record_response()
            self._max_received_bytes = self._received_bytes

    def _record_response(self) -> None:
        from huggingface_hub import constants

        if self._is_aborted:
            raise Cancelled
        self._last_response_time = time.monotonic()
        # Once the hub has responded, a stalled transfer has time to be resumed once.
        self._timeout_seconds = max(self._timeout_seconds, 2 * constants.HF_HUB_DOWNLOAD_TIMEOUT)

    def _transfer_files(self) -> ModelFiles:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        metadata = []
        for name in MODEL_FILE_NAMES:
            url = hf_hub_url(self._model_id, name, revision=self._revision)
            timeout = _HUB_SETTINGS["HF_HUB_ETAG_TIMEOUT"]
            metadata.append(get_hf_file_metadata(url, token=False, timeout=timeout))
            if not _HASH_PATTERN.fullmatch(metadata[-1].etag or ""):
                raise ConnectionError(f"the response for {name} has no checksum")
            self._record_response()
        self._total_bytes = sum(entry.size or 0 for entry in metadata)
        hub_hashes = [entry.etag for entry in metadata]
        hashes = _get_pinned_hashes(self._model_id, self._revision) or hub_hashes
        paths = list(map(self._transfer_file, MODEL_FILE_NAMES, hashes, strict=True))
        directory = paths[0].parent
        return _verify_snapshot(_Snapshot(directory, directory.name, hashes), NULL_REPORTER)

    def _transfer_file(self, name: str, expected_hash: str | None) -> Path:
        """A file that fails verification is deleted from the cache, and downloaded once more."""
        from huggingface_hub import hf_hub_download

        progress_bar = nullcontext(SimpleNamespace(update=self._record_chunk))
        create_progress_bar: Any = lambda **_: progress_bar  # noqa: E731
        for attempts_left in (1, 0):
            self._record_response()
            path = Path(
                hf_hub_download(
                    self._model_id,
                    name,
                    revision=self._revision,
                    token=False,
                    tqdm_class=create_progress_bar,
                )
            )
            try:
                _verify_file(path, expected_hash)
                break
            except _DamagedFileError:
                path.resolve().unlink(missing_ok=True)
                path.unlink(missing_ok=True)
                if not attempts_left:
                    raise
        return path
