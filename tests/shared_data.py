"""The papers' tables, which are not part of the project. SSDESK_DATA names their directory."""

import os
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA_DIRECTORY = Path(os.environ.get("SSDESK_DATA", ROOT.parent / "shared" / "data"))


def get_data_path(*parts):
    path = DATA_DIRECTORY.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"{'/'.join(parts)} is not in {DATA_DIRECTORY} (set SSDESK_DATA)")
    return path


def load_table(name):
    """X and y of a fully labelled table, with the classes as text."""
    path = get_data_path("tables", f"{name}.csv")
    frame = pd.read_csv(path, dtype={"class": str}, keep_default_na=False, na_values=[""])
    return frame.drop(columns="class"), frame["class"].to_numpy(dtype=object)
