"""Deprecation warnings are errors in the tests and in their subprocesses."""

import subprocess
import sys
import warnings

import pytest
from numpy.exceptions import VisibleDeprecationWarning
from pandas.errors import PandasChangeWarning

BUILTIN_CATEGORIES = [DeprecationWarning, PendingDeprecationWarning, FutureWarning]


@pytest.mark.parametrize(
    "category", [*BUILTIN_CATEGORIES, VisibleDeprecationWarning, PandasChangeWarning]
)
def test_deprecation_warning_is_an_error(category):
    with pytest.raises(category):
        warnings.warn("deprecated", category, stacklevel=1)


@pytest.mark.parametrize("category", BUILTIN_CATEGORIES)
def test_deprecation_warning_fails_a_subprocess(category):
    script = f"import warnings; warnings.warn('deprecated', {category.__name__})"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 1
