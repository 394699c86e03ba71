"""A plain CSV file is read and exported without the libraries of other formats."""

import subprocess
import sys

SCRIPT = """
import sys
from pathlib import Path
import ssdesk.data.encoding
from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
write_table(read_table(sys.argv[1]), Path(sys.argv[2]))
print(*sys.modules)
"""
UNUSED_MODULES = {
    *("arro3", "clevercsv", "huggingface_hub", "model2vec_rs", "olefile"),
    *("python_calamine", "sklearn", "xml.sax", "ssdesk.data.readers.stata"),
}


def test_plain_csv_imports_no_other_format(tmp_path):
    source_path, output_path = tmp_path / "in.csv", tmp_path / "out.csv"
    source_path.write_text("size,class\n1.5,a\n2.5,b\n3.5,\n")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, source_path, output_path])
    assert UNUSED_MODULES & set(output.decode().split()) == set()
    assert output_path.read_text() == source_path.read_text()
