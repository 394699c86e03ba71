import os
from contextlib import suppress

import pytest
from hypothesis import settings

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.text.known_models import ENGLISH_MODEL
from ssdesk.data.text.model_files import ModelUnavailableError, fetch_hub_files

os.environ["QT_QPA_PLATFORM"] = os.environ.get("SSDESK_TEST_PLATFORM", "offscreen")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Cache the default text model before any xdist worker starts, allowing for a slow hub.

    Without a network, only the tests that need the model fail.
    """
    if not hasattr(session.config, "workerinput"):
        with suppress(ModelUnavailableError):
            fetch_hub_files(
                ENGLISH_MODEL.id, NULL_REPORTER, ignore_recent_failure=True, timeout_seconds=60
            )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Limit BLAS and OpenMP to one thread per xdist worker. The workers inherit these variables."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"


@pytest.fixture(autouse=True)
def isolate_home_directory(tmp_path_factory, monkeypatch):
    """Set SSDESK_HOME to a temporary directory, away from the user's preferences and journals."""
    monkeypatch.setenv("SSDESK_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(autouse=True)
def propagate_warning_filters(pytestconfig, monkeypatch):
    """Apply pyproject.toml's filterwarnings to subprocesses.

    PYTHONWARNINGS is parsed before site-packages is importable, so dotted categories are omitted.
    """
    filters = [entry for entry in pytestconfig.getini("filterwarnings") if "." not in entry]
    monkeypatch.setenv("PYTHONWARNINGS", ",".join(filters))
