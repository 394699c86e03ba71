"""Direct access to the JSON document and the arrays of a project file."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

FORMATS_DIRECTORY = Path(__file__).parent / "formats"
FORMAT_2_PATH = FORMATS_DIRECTORY / "version-2.ssdesk"
FORMAT_1_DIRECTORY = FORMATS_DIRECTORY / "format-1"
FORMAT_1_PATHS = sorted(set(FORMATS_DIRECTORY.rglob("*.ssdesk")) - {FORMAT_2_PATH})


def read_document(path):
    with zipfile.ZipFile(path) as archive:
        arrays = {
            Path(name).stem: np.load(io.BytesIO(archive.read(name)))
            for name in archive.namelist()
            if name.startswith("arrays/")
        }
        return json.loads(archive.read("project.json")), arrays


def write_document(path, document, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("project.json", json.dumps(document))
        for name, array in arrays.items():
            with archive.open(f"arrays/{name}.npy", "w") as file:
                np.save(file, array)


def list_records(value):
    """Every `{"type": ..., "fields": ...}` in a JSON value."""
    if isinstance(value, list):
        return [record for item in value for record in list_records(item)]
    if not isinstance(value, dict):
        return []
    return [value] * (value.keys() == {"type", "fields"}) + list_records(list(value.values()))
