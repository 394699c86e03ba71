# PyInstaller spec file for Linux, Windows and macOS. bundle.py prepares build/ and runs it.
import re
import sys
from pathlib import Path

from PyInstaller.depend.bindepend import get_imports
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from ssdesk import __version__
from ssdesk.data.read import SUFFIXES as TABLE_SUFFIXES
from ssdesk.project.archive import SUFFIX as PROJECT_SUFFIX

PROJECT_ROOT = Path(SPECPATH).parent
ICON = {"win32": "ssdesk.ico", "darwin": "ssdesk.icns"}.get(sys.platform)
ICON = ICON and str(PROJECT_ROOT / "build" / ICON)
PROJECT_TYPE = "org.ssdesk.project"  # A uniform type identifier.
INFO_PLIST = {
    "LSBackgroundOnly": False,
    "NSHighResolutionCapable": True,
    "UTExportedTypeDeclarations": [
        {
            "UTTypeIdentifier": PROJECT_TYPE,
            "UTTypeDescription": "ssdesk project",
            "UTTypeConformsTo": ["public.data", "public.content"],
            "UTTypeTagSpecification": {"public.filename-extension": [PROJECT_SUFFIX[1:]]},
        }
    ],
    "CFBundleDocumentTypes": [
        {
            "CFBundleTypeName": "ssdesk project",
            "CFBundleTypeRole": "Editor",
            "LSHandlerRank": "Owner",
            "LSItemContentTypes": [PROJECT_TYPE],
        },
        {
            "CFBundleTypeName": "Table",
            "CFBundleTypeRole": "Viewer",
            "LSHandlerRank": "Alternate",  # Listed under Open With, but not the default.
            "CFBundleTypeExtensions": [suffix[1:] for suffix in TABLE_SUFFIXES],
        },
    ],
}

# Optional imports that PyInstaller collects if they are installed. ssdesk requires none of them.
UNUSED_MODULES = """
    dask distributed fsspec hypothesis IPython llvmlite lxml matplotlib mypy numba openpyxl PIL
    psutil pyarrow pygments pytest rich setuptools sqlite3 statsmodels tkinter tornado xlsxwriter
    aiohttp fastapi hf_xet model2vec safetensors starlette tokenizers torch trio
    _uuid curses readline scipy.cluster scipy.signal scipy.io._fast_matrix_market._fmm_core
    PySide6.QtNetwork PySide6.QtQml PySide6.QtQuick PySide6.QtDBus
""".split()  # noqa: SIM905
# Plug-ins that each depend on tens of megabytes of libraries.
UNUSED_QT_PATTERN = re.compile(
    r"translations|qml|Qt6(Quick|Qml|Pdf|Network|VirtualKeyboard|EglF)|opengl32sw"
    r"|egldeviceintegrations|platforms.(lib)?q(eglfs|vnc|linuxfb|vkkhr|minimal)"
    r"|plugins.(generic|tls|networkinformation)|qgtk3|qtvirtualkeyboard|imageformats.(lib)?q(?!svg|ico)"
)
# Every Linux desktop has these, and its graphics driver and font stack require the host's versions.
SYSTEM_LIBRARY_PATTERN = re.compile(
    r"lib(stdc\+\+|gcc_s|X11|glib-2|gthread|pcre2|dbus|systemd|gcrypt|gpg-error|cap\.|lz4"
    r"|fontconfig|gbm|krb5|gssapi|k5crypto|com_err|keyutils|freetype|png16|brotli).*\.so"
)
BUILD_FILE_SUFFIXES = (".pyx", ".pxd", ".pxi", ".tp", ".cpp", ".c", ".h", ".build", ".rst.txt")


def is_required(entry):
    name = entry[0]
    is_unused_qt = (name.startswith("PySide6") or "Qt6" in name) and UNUSED_QT_PATTERN.search(name)
    return not (
        is_unused_qt or SYSTEM_LIBRARY_PATTERN.match(name) or name.endswith(BUILD_FILE_SUFFIXES)
    )


def use_interpreter_libraries(binaries):
    """Replace the source of each shared library with the copy that the interpreter links to.

    The bundle has one file per library name, and PyInstaller keeps the first that it resolves.
    That may be the system's copy (Qt loads libexpat through fontconfig), which can lack symbols
    that the standard library's extension modules require.
    """
    path_by_library = {
        library_name: library_path
        for _, source_path, _ in binaries
        if Path(source_path).match("lib-dynload/*") or Path(source_path).match("libpython*")
        for library_name, library_path in get_imports(source_path)
        if library_path
    }
    return [
        (name, path_by_library[name], "BINARY") if name in path_by_library else (name, *fields)
        for name, *fields in binaries
    ]


analysis = Analysis(
    [str(PROJECT_ROOT / "ssdesk" / "__main__.py")],
    pathex=[str(PROJECT_ROOT)],
    datas=[
        (str(PROJECT_ROOT / "resources"), "ssdesk/resources"),
        (str(PROJECT_ROOT / "docs"), "ssdesk/docs"),
        (str(PROJECT_ROOT / "build" / "models"), "ssdesk/resources/models"),
        *collect_data_files("sklearn.datasets", includes=["*/iris.*", "*/wine_data.*"]),
        # These read their own version on import.
        *copy_metadata("httpcore2"),
        *copy_metadata("httpx2"),
    ],
    # arro3's extension modules import `decimal` and `zoneinfo` themselves.
    hiddenimports=[*collect_submodules("ssdesk"), "arro3.core", "arro3.io", "decimal", "zoneinfo"],
    hookspath=[str(PROJECT_ROOT / "packaging" / "hooks")],
    excludes=UNUSED_MODULES,
)

version_info = None
if sys.platform == "win32":
    from PyInstaller.utils.win32 import versioninfo as info

    version_numbers = (*map(int, __version__.split(".")), 0)  # noqa: RUF048
    version_fields = {
        "ProductName": "ssdesk",
        "FileDescription": "ssdesk",
        "ProductVersion": __version__,
    }
    string_table = info.StringTable(
        "040904B0", [info.StringStruct(*pair) for pair in version_fields.items()]
    )
    version_info = info.VSVersionInfo(
        info.FixedFileInfo(filevers=version_numbers, prodvers=version_numbers),
        [info.StringFileInfo([string_table])],
    )

executable = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    exclude_binaries=True,
    name="ssdesk",
    icon=ICON,
    version=version_info,
    console=True,  # One executable provides both the GUI and the CLI.
    hide_console="hide-early" if sys.platform == "win32" else None,
    upx=False,
)
collection = COLLECT(
    executable,
    list(filter(is_required, use_interpreter_libraries(analysis.binaries))),
    list(filter(is_required, analysis.datas)),
    name="ssdesk",
    upx=False,
)
if sys.platform == "darwin":
    BUNDLE(collection, name="ssdesk.app", icon=ICON, version=__version__, info_plist=INFO_PLIST)
