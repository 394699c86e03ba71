import pytest

from licence_notices import PROJECT_BY_LIBRARY, iter_interpreter_licences


@pytest.mark.parametrize("library", PROJECT_BY_LIBRARY)
def test_interpreter_library_has_a_licence_text(library):
    [licence] = iter_interpreter_licences([f"/python/lib/{library}.so.1"])
    assert licence.title.startswith(library)
    assert all(path.read_text("utf-8") for path in licence.paths)


def test_library_without_a_licence_text_stops_the_build():
    with pytest.raises(SystemExit, match="libunknown"):
        list(iter_interpreter_licences(["/python/lib/libunknown.so.1"]))


def test_wheel_and_system_libraries_need_no_stored_text():
    source_paths = [
        "/usr/lib/x86_64-linux-gnu/libxcb-cursor.so.0",
        "/project/.venv/lib/python3.14/site-packages/numpy.libs/libgfortran.so.5",
        "/python/lib/libpython3.14.so.1.0",
        "/python/lib/python3.14/lib-dynload/zlib.cpython-314-x86_64-linux-gnu.so",
    ]
    assert list(iter_interpreter_licences(source_paths)) == []
