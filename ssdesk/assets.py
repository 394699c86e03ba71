"""Paths of the icons, the templates and the manual."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent
# A wheel and the bundle carry them inside the package; a checkout has them beside it.
_IS_PACKAGED = (_PACKAGE_DIRECTORY / "resources").is_dir()
_ASSET_DIRECTORY = _PACKAGE_DIRECTORY if _IS_PACKAGED else _PACKAGE_DIRECTORY.parent

RESOURCES = _ASSET_DIRECTORY / "resources"
MANUAL = _ASSET_DIRECTORY / "docs"
