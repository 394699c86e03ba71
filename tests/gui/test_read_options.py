"""The reading options' panel on files that cannot be opened as they are."""

import gzip

import pytest
from PySide6.QtCore import Qt

from ssdesk.data.table import ReadOptions
from ssdesk.gui.widgets.read_options import ReadOptionsPanel


def show_file(qtbot, path, data):
    path.write_bytes(data)
    panel = ReadOptionsPanel("Open")
    qtbot.addWidget(panel)
    panel.resize(900, 700)
    panel.show()
    panel.show_path(path, ReadOptions())
    qtbot.waitUntil(lambda: not panel.is_busy)
    return panel


@pytest.mark.parametrize(("encoding", "option"), [("cp932", "cp932"), ("utf-16-le", "utf-16")])
def test_unknown_encoding_is_chosen_from_previews(qtbot, tmp_path, encoding, option):
    text = "産地、県,x\n" + "北,1\n南,2\n" * 5
    panel = show_file(qtbot, tmp_path / "t.csv", text.encode(encoding))
    assert not panel.apply_button.isEnabled()
    texts = [row[1] for row in panel.preview.result_table.rows]
    index = panel.preview.model().index(texts.index(" ".join(text.split())), 1)
    position = panel.preview.visualRect(index).center()
    qtbot.mouseClick(panel.preview.viewport(), Qt.MouseButton.LeftButton, pos=position)
    qtbot.waitUntil(lambda: not panel.is_busy)
    assert panel.preview.result_table.header == ("産地、県", "x")
    assert (panel.get_options().encoding, panel.apply_button.isEnabled()) == (option, True)


def test_damaged_archive_is_reported_in_the_panel(qtbot, tmp_path):
    panel = show_file(qtbot, tmp_path / "t.csv.gz", gzip.compress(b"a,b\n1,2\n")[:-9])
    assert (panel.error_banner.isVisible(), panel.apply_button.isEnabled()) == (True, False)
