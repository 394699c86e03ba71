"""Pretrained static text embeddings: the mean of a text's token vectors, through model2vec.

model2vec_rs is the library that model2vec's `encode` calls. Loading it directly gives the same
vectors without parsing the tokenizer three more times, and releases the GIL.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from os.path import expanduser
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.known_models import ENGLISH_MODEL, KNOWN_MODELS, MODEL_FILE_NAMES
from ssdesk.data.text.model_files import (
    HUB_ID_PATTERN,
    LOADING_STAGE,
    REVISION_PATTERN,
    ModelFiles,
    ModelUnavailableError,
    fetch_hub_files,
    find_remembered_directory,
    read_local_files,
    remember_directory,
)
from ssdesk.data.text.polling import POLL_SECONDS, start_daemon_call, wait_for_result

if TYPE_CHECKING:
    from model2vec_rs import StaticModel

DEFAULT_TEXT_MODEL = ENGLISH_MODEL.id
NO_TEXT_MODEL = "none"
_BATCH_SIZE = 1_024
_MAX_TOKEN_COUNT = 512
_MAX_CHARACTER_COUNT = 3_000
_INVALID_CHARACTER_PATTERN = re.compile("[\0\ud800-\udfff]")


@serializable("embedding-reference")
class EmbeddingReference:
    name: str = stored("name")  # A hub id, or only the last component of a directory's path.
    checksum: str = stored("checksum")
    revision: str = stored("revision", default="")  # The hub's commit, or "" for a directory.
    byte_count: int = stored("byte_count", default=0)


@dataclass(frozen=True, eq=False)
class EmbeddingModel:
    reference: EmbeddingReference
    static_model: StaticModel

    def embed_texts(self, texts: Sequence[str], reporter: ProgressReporter) -> NDArray[np.float32]:
        """(texts, dimensions) unit vectors, or zero for a text with no known token."""
        vectors = np.empty((len(texts), self.static_model.dim), np.float32)
        for start in range(0, len(texts), _BATCH_SIZE):
            reporter.report_progress(start / len(texts), "Embedding the text")
            batch = slice(start, start + _BATCH_SIZE)
            valid_texts = [
                _INVALID_CHARACTER_PATTERN.sub(" ", text[:_MAX_CHARACTER_COUNT]).strip()
                for text in texts[batch]
            ]
            vectors[batch] = self.static_model.encode(
                valid_texts, max_length=_MAX_TOKEN_COUNT, normalize=True
            )
        return vectors


_loaded_models: dict[Hashable, EmbeddingModel] = {}
_loading_lock = Lock()


def load_embedding_model(name: str, reporter: ProgressReporter) -> EmbeddingModel | None:
    """`name` is a hub id or a directory.

    None for NO_TEXT_MODEL, and for a model that is neither cached nor reachable.
    """
    if name == NO_TEXT_MODEL:
        return None
    if name not in KNOWN_MODELS:
        path = Path(expanduser(name))  # noqa: PTH111 (Path's method raises for an unknown user)
        if name and path.is_dir():
            return _load_directory(path.resolve(), reporter)
        # A mistyped relative path also has the form of a hub id, and must not be sent to the hub.
        if not HUB_ID_PATTERN.fullmatch(name) or path.parent.is_dir():
            raise UserError(
                f'There is no directory "{name}" to load the text model from.',
                f'Give a directory, a model such as {DEFAULT_TEXT_MODEL}, or "{NO_TEXT_MODEL}".',
            )
    try:
        return _load_once(name, name, partial(fetch_hub_files, name, reporter), reporter)
    except ModelUnavailableError:
        return None


def require_embedding_model(
    reference: EmbeddingReference, reporter: ProgressReporter
) -> EmbeddingModel:
    """The very model that a run was fitted with.

    `reference` comes from a project file, so its name is never used as a path or a URL.
    """
    for model in list(_loaded_models.values()):
        if model.reference.checksum == reference.checksum:
            return model
    if directory := find_remembered_directory(reference.checksum):
        with suppress(UserError):
            model = _load_directory(directory, reporter)
            if model.reference.checksum == reference.checksum:
                return model
    name, revision = reference.name, reference.revision
    problem = f"This run needs the text model {name} ({reference.byte_count / 1e6:,.0f} MB)."
    remedy = "choose its directory as the text model of any run on this computer, then try again."
    if not (HUB_ID_PATTERN.fullmatch(name) and REVISION_PATTERN.fullmatch(revision)):
        raise UserError(
            problem, f"It was in a directory that is missing or has changed. Get it, {remedy}"
        )
    fetch_files = partial(
        fetch_hub_files, name, reporter, revision=revision, ignore_recent_failure=True
    )
    try:
        model = _load_once((name, revision), name, fetch_files, reporter)
        if model.reference.checksum != reference.checksum:
            raise UserError("The files of that name differ from those that the run used.")
    except UserError as error:
        raise UserError(
            problem,
            f"{error} ssdesk downloads it when it can reach the hub. Or copy the files at",
            f"https://huggingface.co/{name}/tree/{revision}, {remedy}",
        ) from error
    return model


def _load_directory(directory: Path, reporter: ProgressReporter) -> EmbeddingModel:
    def read_files() -> ModelFiles:
        files = read_local_files(directory, reporter)
        remember_directory(files)
        return files

    paths = [directory / name for name in MODEL_FILE_NAMES]
    statuses = [path.stat() for path in paths if path.is_file()]
    key = (directory, *((status.st_mtime_ns, status.st_size) for status in statuses))
    return _load_once(key, directory.name, read_files, reporter)


def _load_once(
    key: Hashable, name: str, get_files: Callable[[], ModelFiles], reporter: ProgressReporter
) -> EmbeddingModel:
    if model := _loaded_models.get(key):
        return model
    while not _loading_lock.acquire(timeout=POLL_SECONDS):
        reporter.report_progress(0.0, LOADING_STAGE)
    try:
        if key not in _loaded_models:
            _loaded_models[key] = _parse_model(name, get_files(), reporter)
        return _loaded_models[key]
    finally:
        _loading_lock.release()


def _parse_model(name: str, files: ModelFiles, reporter: ProgressReporter) -> EmbeddingModel:
    reference = EmbeddingReference(name, files.checksum, files.revision, files.byte_count)
    for model in _loaded_models.values():
        if model.reference.checksum == files.checksum:
            return EmbeddingModel(reference, model.static_model)
    from model2vec_rs import StaticModel

    parsing = start_daemon_call(partial(StaticModel.from_pretrained, files.directory))
    on_poll = partial(reporter.report_progress, 1.0, LOADING_STAGE)
    try:
        return EmbeddingModel(reference, wait_for_result(parsing, on_poll))
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"The text model in {files.directory} is damaged or not a model2vec model: {cause}.",
            "Replace its files, or choose another model.",
        ) from error
