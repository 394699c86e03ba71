"""The licence texts of the third-party software in the bundle."""

import platform
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from ssdesk import __version__
from ssdesk.data.text.known_models import ENGLISH_MODEL

# Standalone Python distributions ship these libraries without their licence files, so the
# upstream texts are stored in LICENCE_DIRECTORY, as PROJECT.txt.
LICENCE_DIRECTORY = Path(__file__).resolve().parent / "licences"
PROJECT_BY_LIBRARY = {
    "libbz2": "bzip2",
    "libcrypto": "openssl",
    "libexpat": "expat",
    "libffi": "libffi",
    "liblzma": "xz",
    "libmpdec": "mpdecimal",
    "libssl": "openssl",
    "libz": "zlib",
    "libzstd": "zstd",
}
# The model and the model2vec-rs wheel declare the MIT licence, but contain no licence file.
MODEL2VEC_LICENCE_PATH = LICENCE_DIRECTORY / "model2vec.txt"
# arro3 is under MIT or Apache-2.0, and its wheels contain neither text.
APACHE_LICENCE_PATH = LICENCE_DIRECTORY / "apache-2.0.txt"
_SYSTEM_PREFIXES = ("/lib", "/usr/lib")
_LICENCE_NAME_PARTS = ("licen", "copying", "notice")
_QT_NOTICE = """Qt and PySide6 are used under the GNU LGPL, version 3. They are separate shared
libraries in _internal/PySide6, which you may replace. Their source is at https://download.qt.io/.
"""


class Licence(NamedTuple):
    title: str
    paths: list[Path]


def iter_package_licences(top_level_names: set[str]) -> Iterator[Licence]:
    """Yield the licences of Python and of the distributions that provide `top_level_names`."""
    packages_by_name = metadata.packages_distributions()
    packages = {package for name in top_level_names for package in packages_by_name.get(name, ())}
    for package in sorted((packages | {"pyinstaller"}) - {"ssdesk"}, key=str.lower):
        distribution = metadata.distribution(package)
        fields = distribution.metadata.json
        expression = str(fields.get("license_expression", fields.get("license", "")))
        first_line = expression.strip().partition("\n")[0]
        paths = [
            Path(str(file.locate()))
            for file in distribution.files or ()
            if any(part in file.name.lower() for part in _LICENCE_NAME_PARTS)
            and file.suffix not in (".py", ".pyc")
        ]
        yield Licence(f"{package} {distribution.version}: {first_line}".rstrip(": "), paths)
    python_licence = Path(sysconfig.get_path("stdlib")) / "LICENSE.txt"
    yield Licence(f"Python {platform.python_version()}: PSF-2.0", [python_licence])


def iter_interpreter_licences(source_paths: Iterable[str]) -> Iterator[Licence]:
    """Yield the licences of the shared libraries that come from neither a wheel nor the system."""
    for source_path in sorted(source_paths):
        path = Path(source_path)
        if (
            not path.match("lib*.so*")
            or path.name.startswith("libpython")
            or source_path.startswith(_SYSTEM_PREFIXES)
            or "site-packages" in path.parts
        ):
            continue
        project = PROJECT_BY_LIBRARY.get(path.name.partition(".")[0])
        if project is None:
            sys.exit(
                f"No licence text for {source_path}. "
                f"Add it to {LICENCE_DIRECTORY} and to PROJECT_BY_LIBRARY."
            )
        yield Licence(f"{path.name} ({project})", [LICENCE_DIRECTORY / f"{project}.txt"])


def iter_system_licences(source_paths: Iterable[str]) -> Iterator[Licence]:
    """Yield the licences of the libraries copied from Debian or Ubuntu packages."""
    patterns = [
        f"*/{Path(path).name}" for path in source_paths if path.startswith(_SYSTEM_PREFIXES)
    ]
    if patterns and shutil.which("dpkg-query"):
        query = subprocess.run(["dpkg-query", "-S", *patterns], capture_output=True, text=True)
        for package in sorted({line.partition(":")[0] for line in query.stdout.splitlines()}):
            yield Licence(package, [Path("/usr/share/doc") / package / "copyright"])
        directory = Path("/usr/share/common-licenses")
        names = ("LGPL-2.1", "LGPL-3", "GPL-3")
        yield Licence("Common licence texts", [directory / name for name in names])


def format_notices(source_by_name: dict[str, str]) -> str:
    """`source_by_name` maps each bundled module or file name to the path it was copied from."""
    top_level_names = {Path(name).parts[0].partition(".")[0] for name in source_by_name}
    licences = [
        *iter_package_licences(top_level_names),
        Licence(f"{ENGLISH_MODEL.id} and model2vec-rs: MIT", [MODEL2VEC_LICENCE_PATH]),
        Licence("arro3 and arrow-rs: Apache-2.0", [APACHE_LICENCE_PATH]),
        *iter_interpreter_licences(source_by_name.values()),
        *iter_system_licences(source_by_name.values()),
    ]
    sections = [f"ssdesk {__version__} includes the software below.\n\n{_QT_NOTICE}"]
    for title, paths in licences:
        texts = (path.read_text("utf-8", "replace") for path in paths if path.is_file())
        sections.append("\n".join(["=" * 79, title, "=" * 79, *dict.fromkeys(texts)]))
    return "\n\n".join(sections)
