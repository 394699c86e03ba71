"""`ssdesk label` with Auto must not import libraries that take longer than a small run."""

import subprocess
import sys

from tests.projects import make_tree_frame

SCRIPT = """
import sys
from ssdesk.cli.main import main
assert main(sys.argv[1:]) == 0
print(sorted({"sklearn", "scipy.stats", "PySide6"} & sys.modules.keys()))
"""


def test_label_imports_no_slow_library(tmp_path):
    make_tree_frame().to_csv(tmp_path / "in.csv", index=False)
    arguments = ["label", tmp_path / "in.csv", "--out", tmp_path / "out.csv"]
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, *arguments], capture_output=True, text=True, check=True
    )
    assert result.stdout.splitlines()[-1] == "[]"
