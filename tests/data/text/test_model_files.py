"""Downloads and the cache. huggingface_hub reads its variables on import, hence subprocesses."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.text.known_models import ENGLISH_MODEL
from ssdesk.data.text.model_files import fetch_hub_files
from tests.data.text.mock_hub import REVISION, save_tiny_model, serve_mock_hub

MODEL_ID = "example/tiny"
SCRIPT = """
import json, pathlib, sys
from ssdesk.core.errors import UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.data.text import embedding, model_files

options = json.loads(sys.argv[1])
model_files.RESPONSE_TIMEOUT_SECONDS = options.get("timeout_seconds", 60)
model_files.BUNDLED_MODEL_DIRECTORY = pathlib.Path("bundle")
result = {"fractions": []}

def record_step(step):
    if step.stage.startswith("Downloading"):
        result["fractions"].append(step.fraction)
        if len(result["fractions"]) > 3 and step.fraction >= options.get("cancel_fraction", 2):
            raise Cancelled

try:
    if isinstance(options["model"], str):
        model = embedding.load_embedding_model(options["model"], ProgressReporter(record_step))
    else:
        reference = embedding.EmbeddingReference(**options["model"])
        model = embedding.require_embedding_model(reference, ProgressReporter(record_step))
    result["reference"] = model and vars(model.reference)
except UserError as error:
    result["error"] = str(error)
except Cancelled:
    result["is_cancelled"] = True
print(json.dumps(result))
"""


@pytest.fixture
def hub(tmp_path):
    with serve_mock_hub() as hub:
        hub.directory_by_id[MODEL_ID] = save_tiny_model(tmp_path / "served")
        yield hub


@pytest.fixture
def load_model(hub, tmp_path):
    """Load a name, or require a reference, in a new process."""

    def run_script(model, variables=None, **options):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HF_", "HUGGINGFACE_")) and "proxy" not in name.lower()
        }
        hub_variables = {
            "HF_ENDPOINT": hub.endpoint,
            "HF_HOME": str(tmp_path / "cache"),
            "HF_HUB_ETAG_TIMEOUT": str(10**30),
            "HF_TOKEN": "hf_secret",
        }
        output = subprocess.check_output(
            [sys.executable, "-c", SCRIPT, json.dumps({"model": model, **options})],
            cwd=tmp_path,
            env=inherited | hub_variables | (variables or {}),
            timeout=120,
        )
        return json.loads(output)

    return run_script


def damage_file(path):
    path.write_bytes(path.read_bytes()[:-1] + b" ")


def test_model_is_downloaded_anonymously_with_progress_and_then_cached(hub, load_model):
    hub.fault = "slow"
    result = load_model(MODEL_ID)
    assert result["reference"]["revision"] == REVISION
    assert result["fractions"] == sorted(result["fractions"])
    assert any(0.1 < fraction < 1 for fraction in result["fractions"])
    for _, path, headers in hub.requests:
        assert path.startswith(f"/{MODEL_ID}/resolve/")
        assert "hf_secret" not in str(headers)
    hub.requests.clear()
    assert load_model(MODEL_ID)["reference"] == result["reference"]
    assert load_model(result["reference"])["reference"] == result["reference"]
    assert hub.requests == []


def test_concurrent_processes_share_one_download(hub, load_model):
    hub.fault = "slow"
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(load_model, [MODEL_ID] * 3))
    assert [result["reference"]["name"] for result in results] == [MODEL_ID] * 3
    assert hub.count_downloads("model.safetensors") == 1


@pytest.mark.parametrize(("fault", "cancel_fraction"), [("silent", 0), ("slow", 0.1)])
def test_cancelled_download_is_retried_at_once(hub, load_model, fault, cancel_fraction):
    hub.fault = fault
    assert load_model(MODEL_ID, cancel_fraction=cancel_fraction)["is_cancelled"]
    hub.fault = None
    assert load_model(MODEL_ID)["reference"]["name"] == MODEL_ID


@pytest.mark.parametrize("fault", ["silent", "portal", "truncated", 503])
def test_failed_download_gives_none_and_is_not_retried_for_a_while(
    hub, load_model, tmp_path, fault
):
    hub.fault = fault
    variables = {"HF_HUB_DOWNLOAD_TIMEOUT": "1"}
    assert load_model(MODEL_ID, variables, timeout_seconds=1)["reference"] is None
    hub.fault = None
    assert load_model(MODEL_ID)["reference"] is None
    [marker_path] = tmp_path.rglob("failure-*")
    os.utime(marker_path, (0, 0))
    assert load_model(MODEL_ID)["reference"]["name"] == MODEL_ID


def test_refused_connection_gives_none(hub, load_model):
    hub.shutdown()
    hub.server_close()
    assert load_model(ENGLISH_MODEL.id)["reference"] is None


def test_blocked_default_model_gives_none(hub, load_model):
    hub.fault = 403
    assert load_model(ENGLISH_MODEL.id)["reference"] is None


def test_offline_mode_and_unwritable_cache_give_none(hub, load_model, tmp_path):
    assert load_model(MODEL_ID, {"HF_HUB_OFFLINE": "1"})["reference"] is None
    (tmp_path / "file").touch()
    assert load_model(MODEL_ID, {"HF_HOME": str(tmp_path / "file")})["reference"] is None
    assert hub.requests == []


def test_unknown_id_and_incomplete_repository_are_errors(hub, load_model):
    assert "example/missing" in load_model("example/missing")["error"]
    (hub.directory_by_id[MODEL_ID] / "tokenizer.json").unlink()
    assert "tokenizer.json" in load_model(MODEL_ID)["error"]
    assert hub.count_downloads("model.safetensors") == 0


def test_mistyped_path_is_not_sent_to_the_hub(hub, load_model):
    assert "served/private-name" in load_model("served/private-name")["error"]
    assert hub.requests == []


def test_corrupt_download_is_an_error_and_is_not_cached(hub, load_model, tmp_path):
    hub.fault = "corrupt"
    assert "model.safetensors" in load_model(MODEL_ID)["error"]
    assert not list((tmp_path / "cache").rglob("model.safetensors"))


def test_known_model_must_match_its_pinned_hashes(hub, load_model):
    hub.directory_by_id[ENGLISH_MODEL.id] = hub.directory_by_id[MODEL_ID]
    assert "config.json" in load_model(ENGLISH_MODEL.id)["error"]
    assert all(ENGLISH_MODEL.revision in path for _, path, _ in hub.requests)


@pytest.mark.parametrize("name", ["tokenizer.json", "model.safetensors"])
def test_damaged_cached_file_is_replaced_or_named(hub, load_model, tmp_path, name):
    reference = load_model(MODEL_ID)["reference"]
    [path] = (tmp_path / "cache").rglob(name)
    damage_file(path)
    assert str(path) in load_model(MODEL_ID, {"HF_HUB_OFFLINE": "1"})["error"]
    assert load_model(MODEL_ID)["reference"] == reference
    assert hub.count_downloads(name) == 2


def test_bundled_model_needs_no_cache_or_network(hub, load_model, tmp_path):
    files = fetch_hub_files(ENGLISH_MODEL.id, NULL_REPORTER)
    shutil.copytree(files.directory, tmp_path / "bundle" / ENGLISH_MODEL.id)
    assert load_model(ENGLISH_MODEL.id)["reference"]["checksum"] == files.checksum
    assert hub.requests == []
    assert not (tmp_path / "cache").exists()


def test_required_model_is_described_offline_and_downloaded_online(hub, load_model, tmp_path):
    reference = load_model(MODEL_ID)["reference"] | {"byte_count": 123_000_000}
    shutil.rmtree(tmp_path / "cache")
    hub.fault = 503
    error = load_model(reference)["error"]
    assert all(part in error for part in (MODEL_ID, "123 MB", REVISION))
    hub.fault = None
    assert load_model(reference)["reference"]["checksum"] == reference["checksum"]
    assert MODEL_ID in load_model(reference | {"checksum": "0" * 64})["error"]


def test_reference_name_is_never_a_url_or_a_path(hub, load_model, tmp_path):
    for name in (f"{hub.endpoint}/{MODEL_ID}", str(tmp_path / "served"), "../served"):
        assert name in load_model({"name": name, "checksum": "..", "revision": REVISION})["error"]
    assert hub.requests == []


def test_local_model_is_found_again_without_its_path(hub, load_model, tmp_path):
    directory = save_tiny_model(tmp_path / "private" / "tiny")
    reference = load_model("private/tiny")["reference"]
    assert reference["name"] == "tiny"
    assert "private" not in str(reference)
    assert load_model(reference)["reference"] == reference
    moved_directory = shutil.move(directory, tmp_path / "moved")
    save_tiny_model(directory, seed=1)
    assert "tiny" in load_model(reference)["error"]
    load_model(str(moved_directory))
    assert load_model(reference)["reference"]["checksum"] == reference["checksum"]
    assert hub.requests == []
