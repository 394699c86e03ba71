import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import constants as hub_constants
from model2vec import StaticModel

from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, Cancelled, ProgressReporter
from ssdesk.data.text.embedding import (
    DEFAULT_TEXT_MODEL,
    NO_TEXT_MODEL,
    load_embedding_model,
    require_embedding_model,
)
from ssdesk.data.text.known_models import ENGLISH_MODEL, MODEL_FILE_NAMES
from ssdesk.data.text.model_files import fetch_hub_files
from tests.data.text.mock_hub import save_tiny_model

AWKWARD_TEXTS = [
    "",
    " ",
    "😀",
    "pizza\0",
    "\ud83d pizza",
    "火车 train",
    "pizza " * 200_000,
    "pizza",
]


@pytest.fixture
def model():
    model = load_embedding_model(DEFAULT_TEXT_MODEL, NULL_REPORTER)
    assert model, f"{DEFAULT_TEXT_MODEL} is neither cached nor reachable"
    return model


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(hub_constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return save_tiny_model(tmp_path / "tiny")


def test_none_loads_no_model():
    assert load_embedding_model(NO_TEXT_MODEL, NULL_REPORTER) is None


def test_vectors_equal_those_of_model2vec(model):
    texts = ["railway ticket", "train fare", "cheese pizza", "TESCO STORES 2933"]
    vectors = model.embed_texts(texts, NULL_REPORTER)
    directory = fetch_hub_files(DEFAULT_TEXT_MODEL, NULL_REPORTER).directory
    np.testing.assert_array_equal(vectors, StaticModel.from_pretrained(directory).encode(texts))
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3


def test_default_model_is_the_pinned_one_and_is_reused(model):
    assert model.reference.revision == ENGLISH_MODEL.revision
    assert round(model.reference.byte_count / 1e6) == ENGLISH_MODEL.size_mb
    assert load_embedding_model(DEFAULT_TEXT_MODEL, NULL_REPORTER) is model
    assert require_embedding_model(model.reference, NULL_REPORTER) is model


def test_awkward_texts_give_unit_or_zero_vectors(model):
    vectors = model.embed_texts(AWKWARD_TEXTS, NULL_REPORTER)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [0] * 3 + [1] * 5, atol=1e-6)
    np.testing.assert_array_equal(vectors[[3, 4]], vectors[[-1, -1]])
    assert model.embed_texts([], NULL_REPORTER).shape == (0, 256)


def test_vector_does_not_depend_on_its_batch(model, model_directory):
    for current_model in (model, load_embedding_model(str(model_directory), NULL_REPORTER)):
        expected = [current_model.embed_texts([text], NULL_REPORTER)[0] for text in AWKWARD_TEXTS]
        vectors = current_model.embed_texts(AWKWARD_TEXTS * 3, NULL_REPORTER)
        np.testing.assert_array_equal(vectors, expected * 3)


def test_embedding_can_be_cancelled_between_batches(model):
    def cancel_midway(step):
        if step.fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        model.embed_texts(["pizza"] * 3_000, ProgressReporter(cancel_midway))


def test_threads_share_one_model_until_its_files_change(model_directory):
    with ThreadPoolExecutor(4) as executor:
        names = [str(model_directory)] * 4
        [model] = set(executor.map(load_embedding_model, names, [NULL_REPORTER] * 4))
    save_tiny_model(model_directory, seed=1)
    assert load_embedding_model(str(model_directory), NULL_REPORTER).reference != model.reference


@pytest.mark.parametrize("name", MODEL_FILE_NAMES)
def test_damaged_or_missing_file_is_an_error(model_directory, name):
    path = model_directory / name
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(UserError, match=re.escape(str(model_directory))):
        load_embedding_model(str(model_directory), NULL_REPORTER)
    path.unlink()
    with pytest.raises(UserError, match=name):
        load_embedding_model(str(model_directory), NULL_REPORTER)


@pytest.mark.parametrize("name", ["", "potion", "/no/such/directory", "~nobody-at-all/x", "a b/c"])
def test_missing_directory_is_an_error(name):
    with pytest.raises(UserError, match=re.escape(f'"{name}"')):
        load_embedding_model(name, NULL_REPORTER)
