"""Smoke tests of the wheel, the git URL and the bundle. Run by `packaging/dev.py smoke`."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest
from huggingface_hub import constants as hub_constants
from pypdf import PdfReader

from interpreters import LATEST_VERSION, find_interpreter
from ssdesk.cli.parser import LABELLER_IDS, SELECTOR_IDS
from ssdesk.data.text.known_models import ENGLISH_MODEL
from tests.data.text.mock_hub import serve_mock_hub
from tests.projects import make_tree_frame, read_rows
from tests.shared_data import ROOT
from virtual_environment import create_environment, get_executable, install_requirement

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the GUI test requires Xvfb")

BUNDLE_DIRECTORY = ROOT / "dist" / "ssdesk"
WINDOW_TIMEOUT_SECONDS = 120
COMMAND_TIMEOUT_SECONDS = 600


def run_command(*command, **options):
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=COMMAND_TIMEOUT_SECONDS, **options
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def wait_until(predicate, description):
    deadline = time.monotonic() + WINDOW_TIMEOUT_SECONDS
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"Timed out waiting for {description}"
        time.sleep(0.2)
    return result


def build_wheel(output_directory):
    run_command(sys.executable, "-m", "build", "--wheel", "--outdir", output_directory, ROOT)
    return next(output_directory.glob("*.whl"))


def install_without_dependencies(requirement, environment):
    """Install into a new environment that imports its dependencies from the running one."""
    run_command(sys.executable, "-m", "venv", "--without-pip", environment)
    site_packages = sysconfig.get_path("purelib", vars={"base": str(environment)})
    python = get_executable(environment)
    run_command(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement
    )
    Path(site_packages, "dependencies.pth").write_text("\n".join(site.getsitepackages()))


def install_on_latest_python(wheel_path, environment):
    interpreter = find_interpreter(LATEST_VERSION)
    if not interpreter:
        pytest.skip(f"Python {LATEST_VERSION} is not installed")
    create_environment(environment, interpreter)
    install_requirement(environment, interpreter, str(wheel_path))
    version_output = run_command(get_executable(environment), "--version")
    assert version_output.startswith(f"Python {LATEST_VERSION}.")


@pytest.fixture(scope="module", params=["wheel", "latest_python_wheel", "git_url", "bundle"])
def executable(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    environment = directory / "environment"
    match request.param:
        case "bundle":
            archives = sorted(BUNDLE_DIRECTORY.parent.glob("ssdesk-*.tar.gz"))
            assert archives, "Build the bundle first: python packaging/dev.py bundle"
            shutil.unpack_archive(archives[-1], directory)
            return directory / "ssdesk" / "ssdesk"
        case "wheel":
            install_without_dependencies(build_wheel(directory), environment)
        case "latest_python_wheel":
            install_on_latest_python(build_wheel(directory), environment)
        case "git_url":
            install_without_dependencies(f"git+{ROOT.as_uri()}", environment)
    script = "import ssdesk.assets; print(ssdesk.assets.MANUAL)"
    manual_path = run_command(get_executable(environment), "-c", script, cwd=directory)
    assert manual_path.startswith(str(environment))
    return get_executable(environment, "ssdesk")


@pytest.fixture
def process_options(tmp_path):
    """Popen options: a working directory with two input tables, and no Python on PATH."""
    make_tree_frame().to_csv(tmp_path / "partial.csv", index=False)
    make_tree_frame(labels_per_class=40).to_csv(tmp_path / "full.csv", index=False)
    variables = {
        "PATH": str(tmp_path),
        "HOME": str(tmp_path),
        "LANG": "C.UTF-8",
        "PYTHONWARNINGS": os.environ["PYTHONWARNINGS"],
    }
    return {"cwd": tmp_path, "env": variables}


@pytest.fixture
def display():
    read_descriptor, write_descriptor = os.pipe()
    options = ["-screen", "0", "1280x800x24", "-nolisten", "tcp"]
    command = ["Xvfb", "-displayfd", str(write_descriptor), *options]
    with subprocess.Popen(
        command, pass_fds=[write_descriptor], stderr=subprocess.DEVNULL
    ) as server:
        os.close(write_descriptor)
        with os.fdopen(read_descriptor) as pipe:
            yield f":{pipe.readline().strip()}"
        server.terminate()


def test_cli_runs_every_method_and_writes_every_output(executable, process_options, tmp_path):
    def run_ssdesk(*arguments):
        return run_command(executable, *arguments, **process_options)

    for method in LABELLER_IDS:
        run_ssdesk("label", "partial.csv", "--method", method, "--out", "out.csv")
        assert all(row["ssdesk_label"] for row in read_rows(tmp_path / "out.csv"))
    for method in SELECTOR_IDS:
        selection = json.loads(run_ssdesk("select", "partial.csv", "--method", method, "--json"))
        assert "height" in selection["features"]
    study_options = ["--methods", "two-phase,forest", "--folds", "3", "--jobs", "2", "--json"]
    study = json.loads(run_ssdesk("study", "full.csv", *study_options, "--report", "study.html"))
    assert [cell["error"] for cell in study["cells"]] == [None] * 6
    output_options = ["--report", "report.pdf", "--save", "work.ssdesk", "--out", "out.xlsx"]
    run_ssdesk("label", "partial.csv", *output_options)
    run_ssdesk("apply", "work.ssdesk", "out.xlsx", "--out", "applied.csv")
    assert "partial.csv" in PdfReader(tmp_path / "report.pdf").pages[0].extract_text()


def assert_text_is_labelled(executable, hub, process_options):
    subjects = {"travel": ["train", "flight", "taxi", "bus"], "food": ["pizza", "soup", "bread"]}
    templates = ["paid for the {}", "refund of a {}", "late {} on Monday", "another {} for Sam"]
    rows = [
        (f"{template.format(subject)} near gate {number}", label)
        for number in range(5)
        for template in templates
        for label, words in subjects.items()
        for subject in words
    ]
    lines = [f"{text},{label if index < 28 else ''}" for index, (text, label) in enumerate(rows)]
    directory = process_options["cwd"]
    (directory / "text.csv").write_text("\n".join(["description,category", *lines]), "utf-8")
    process_options["env"]["HF_ENDPOINT"] = hub.endpoint
    arguments = ["label", "text.csv", "--out", "out.csv", "--json"]
    result = json.loads(run_command(executable, *arguments, **process_options))
    assert result["text_model"] == "minishlab/potion-base-8M"
    labels = [row["ssdesk_label"] for row in read_rows(directory / "out.csv")]
    assert labels == [label for _, label in rows]


def test_cli_labels_text_without_a_network(executable, process_options):
    """The bundle has an empty cache. The other distributions read the one that the tests use."""
    if not (executable.parent / "_internal").is_dir():
        process_options["env"]["HF_HUB_CACHE"] = hub_constants.HF_HUB_CACHE
    with serve_mock_hub() as hub:
        assert_text_is_labelled(executable, hub, process_options)
    assert hub.requests == []


def test_cli_writes_and_reads_parquet(executable, process_options):
    lines = [f"{n / 4},{'ab'[n >= 15] * (n % 3 == 0)}" for n in range(30)]
    (process_options["cwd"] / "t.csv").write_text("\n".join(["x,class", *lines]), "utf-8")
    run_command(executable, "label", "t.csv", "--out", "t.parquet", **process_options)
    output = run_command(executable, "inspect", "t.parquet", "--json", **process_options)
    assert json.loads(output)["rows"] == 30


def test_bundle_downloads_a_model_that_it_lacks(process_options, tmp_path):
    bundle = shutil.copytree(BUNDLE_DIRECTORY, tmp_path / "bundle", symlinks=True)
    model_directory = bundle / "_internal" / "ssdesk" / "resources" / "models" / ENGLISH_MODEL.id
    assert (model_directory / "LICENSE").read_text("utf-8").startswith("MIT License")
    with serve_mock_hub() as hub:
        hub.directory_by_id[ENGLISH_MODEL.id] = model_directory.move(tmp_path / "served")
        assert_text_is_labelled(bundle / "ssdesk", hub, process_options)
    assert hub.count_downloads("model.safetensors") == 1


def test_gui_opens_a_sample_runs_and_exports(executable, process_options, display, tmp_path):
    process_options["env"]["DISPLAY"] = display
    export_path = tmp_path / "iris-labelled.csv"

    def run_xdotool(*arguments):
        variables = os.environ | {"DISPLAY": display}
        command = ["xdotool", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=variables).stdout

    def find_windows(title_pattern):
        assert application.poll() is None, application.stderr.read()
        return run_xdotool("search", "--onlyvisible", "--name", title_pattern).split()

    def focus_window(title_pattern):
        """Xvfb has no window manager, so the keyboard focus must be set explicitly."""
        window_ids = wait_until(lambda: find_windows(title_pattern), f"window {title_pattern!r}")
        run_xdotool("windowfocus", "--sync", window_ids[0])
        time.sleep(0.5)

    with subprocess.Popen(
        [executable], stderr=subprocess.PIPE, text=True, **process_options
    ) as application:
        try:
            focus_window("^ssdesk$")
            run_xdotool("key", "--delay", "200", "alt+f", "m", "Down", "Down", "Return")
            focus_window("^iris.csv")
            run_xdotool("key", "ctrl+r")
            focus_window(r"^iris.csv\*")
            run_xdotool("key", "ctrl+e")
            focus_window("^Export")
            run_xdotool("key", "Return")
            wait_until(export_path.exists, export_path.name)
        finally:
            application.kill()
    assert len(read_rows(export_path)) == 150
    assert not list(tmp_path.rglob("ssdesk.log"))


def test_bundle_contains_version_icon_and_licences():
    version = (BUNDLE_DIRECTORY / "VERSION").read_text()
    assert version in run_command(BUNDLE_DIRECTORY / "ssdesk", "--version")
    assert (BUNDLE_DIRECTORY / "ssdesk.png").read_bytes().startswith(b"\x89PNG")
    licences = (BUNDLE_DIRECTORY / "THIRD-PARTY-LICENCES.txt").read_text("utf-8")
    for name in (
        "numpy",
        "scikit-learn",
        "pyqtgraph",
        "PySide6",
        "Python 3",
        "libssl",
        "minishlab",
    ):
        assert f"\n{name}" in licences


def test_bundled_libraries_define_every_symbol_of_the_standard_library():
    library_directory = BUNDLE_DIRECTORY / "_internal"
    extension_paths = list(library_directory.glob("python*/lib-dynload/*.so"))
    assert extension_paths
    variables = os.environ | {"LD_LIBRARY_PATH": str(library_directory)}
    variables["LD_PRELOAD"] = str(next(library_directory.glob("libpython*")))
    output = run_command("ldd", "--function-relocs", *extension_paths, env=variables)
    errors = [line for line in output.splitlines() if "undefined" in line or "not found" in line]
    assert errors == []
