"""The committed schema describes the record classes, and the files that they are saved to."""

import json
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from ssdesk.assets import RESOURCES
from ssdesk.project.archive import FORMAT
from ssdesk.project.recovery import EDITS_FILE, write_journal
from ssdesk.project.storage import open_project, save_project
from tests.project.documents import FORMAT_1_DIRECTORY, read_document
from tests.shared_data import ROOT

SCHEMA = json.loads((RESOURCES / f"project-format-{FORMAT}.schema.json").read_bytes())


def test_the_schema_matches_the_record_classes():
    # In a subprocess, since other tests register records of their own.
    command = [sys.executable, ROOT / "packaging" / "project_schema.py", "--print"]
    generated = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert generated == SCHEMA, (
        "The stored format has changed. Write a migration unless only optional keys or new records "
        "were added, then run packaging/project_schema.py."
    )


@pytest.mark.parametrize("file_name", ["project.ssdesk", EDITS_FILE])
def test_saved_files_conform_to_the_schema(tmp_path, file_name):
    project = open_project(FORMAT_1_DIRECTORY / "every-method.ssdesk")
    save_project(project, tmp_path / "project.ssdesk")
    write_journal(tmp_path, project, None)
    document, _ = read_document(tmp_path / file_name)
    validator = Draft202012Validator(SCHEMA)
    validator.validate(document)
    document["content"]["fields"]["unknown"] = 1
    assert not validator.is_valid(document)
