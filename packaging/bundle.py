"""Build dist/ssdesk/ and an archive of it, with the icon, the text model and the licences."""

import ast
import hashlib
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from licence_notices import MODEL2VEC_LICENCE_PATH, format_notices
from ssdesk import __version__
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.text.known_models import ENGLISH_MODEL, MODEL_FILE_NAMES
from ssdesk.data.text.model_files import fetch_hub_files

PROJECT_ROOT = Path(__file__).resolve().parent.parent
BUILD_DIRECTORY = PROJECT_ROOT / "build"
BUNDLE_DIRECTORY = PROJECT_ROOT / "dist" / "ssdesk"
MAX_BUNDLE_BYTES = 400_000_000


def render_icons() -> None:
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    image = QImage(256, 256, QImage.Format.Format_ARGB32)
    image.fill(0)
    with QPainter(image) as painter:
        QSvgRenderer(str(PROJECT_ROOT / "resources" / "icons" / "ssdesk.svg")).render(painter)
    for suffix in ("png", "ico", "icns"):
        image.save(str(BUILD_DIRECTORY / f"ssdesk.{suffix}"))


def copy_text_model() -> None:
    """Copy the default model, downloaded if necessary and verified, to where the spec reads it."""
    files = fetch_hub_files(
        ENGLISH_MODEL.id, NULL_REPORTER, ignore_recent_failure=True, timeout_seconds=60
    )
    model_directory = BUILD_DIRECTORY / "models" / ENGLISH_MODEL.id
    model_directory.mkdir(parents=True, exist_ok=True)
    for name in MODEL_FILE_NAMES:
        shutil.copyfile(files.directory / name, model_directory / name)
    shutil.copyfile(MODEL2VEC_LICENCE_PATH, model_directory / "LICENSE")


def run_pyinstaller() -> None:
    command = [sys.executable, "-m", "PyInstaller", "--noconfirm", "--log-level=WARN"]
    path_options = [f"--workpath={BUILD_DIRECTORY}", f"--distpath={BUNDLE_DIRECTORY.parent}"]
    spec_path = PROJECT_ROOT / "packaging" / "ssdesk.spec"
    subprocess.run([*command, *path_options, spec_path], check=True)


def strip_and_deduplicate_libraries() -> None:
    """Strip debugging symbols, and replace duplicate vendored libraries with symbolic links."""
    path_by_digest: dict[bytes, Path] = {}
    for path in sorted(BUNDLE_DIRECTORY.rglob("*.so*")):
        if path.is_symlink():
            continue
        # strip corrupts the libraries that auditwheel has patched, and Qt's are already stripped.
        if not any(part.endswith(".libs") or part == "PySide6" for part in path.parts):
            subprocess.run(["strip", "--strip-unneeded", path], check=True)
            continue
        first_path = path_by_digest.setdefault(hashlib.sha256(path.read_bytes()).digest(), path)
        if first_path != path:
            path.unlink()
            path.symlink_to(first_path.relative_to(path.parent, walk_up=True))


def read_collected_files() -> dict[str, str]:
    """Map the name of each bundled module and file to its source path, from PyInstaller's TOCs."""
    tables = [
        ast.literal_eval((BUILD_DIRECTORY / "ssdesk" / name).read_text("utf-8"))[-1]
        for name in ("PYZ-00.toc", "COLLECT-00.toc")
    ]
    return {
        name: source_path
        for table in tables
        for name, source_path, type_code in table
        if source_path and type_code != "SYMLINK"
    }


def main() -> None:
    render_icons()
    copy_text_model()
    run_pyinstaller()
    if sys.platform == "linux":
        strip_and_deduplicate_libraries()
    shutil.copy(BUILD_DIRECTORY / "ssdesk.png", BUNDLE_DIRECTORY)
    (BUNDLE_DIRECTORY / "VERSION").write_text(f"{__version__}\n", "utf-8")
    notices = format_notices(read_collected_files())
    (BUNDLE_DIRECTORY / "THIRD-PARTY-LICENCES.txt").write_text(notices, "utf-8")
    byte_count = sum(
        path.lstat().st_size for path in BUNDLE_DIRECTORY.rglob("*") if not path.is_dir()
    )
    output_directory = BUNDLE_DIRECTORY.parent
    archive_name = f"ssdesk-{__version__}-{platform.system()}-{platform.machine()}".lower()
    archive_format = "zip" if sys.platform == "win32" else "gztar"  # tar keeps symbolic links.
    archive_path = shutil.make_archive(
        str(output_directory / archive_name),
        archive_format,
        output_directory,
        BUNDLE_DIRECTORY.name,
    )
    print(f"Built {BUNDLE_DIRECTORY} ({byte_count / 1e6:.0f} MB) and {archive_path}")
    if byte_count > MAX_BUNDLE_BYTES:
        sys.exit(f"The bundle has {byte_count:,} bytes; MAX_BUNDLE_BYTES is {MAX_BUNDLE_BYTES:,}.")


if __name__ == "__main__":
    main()
