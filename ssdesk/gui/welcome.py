"""The first screen: a drop area, recent files and samples."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QFrame, QGridLayout

from ssdesk.data.samples import SAMPLES
from ssdesk.gui.app_data import get_recent_files
from ssdesk.gui.files import FileController
from ssdesk.gui.page import Page
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    ElidedLabel,
    IconLabel,
    clear_layout,
    create_button,
    create_card,
    create_hbox,
    create_label,
    create_vbox,
)

_CENTRE = Qt.AlignmentFlag.AlignCenter
_MAX_NAME_WIDTH = 220


class WelcomePage(Page):
    def __init__(self, session: Session, files: FileController) -> None:
        super().__init__(session, "Welcome", "Label a whole table by labelling a few rows.")
        self._files = files
        self._recent_grid = _create_link_grid()
        sample_grid = _create_link_grid()
        for row_index, sample in enumerate(SAMPLES):
            link = create_button(
                sample.title, sample.summary, partial(files.open_sample, sample), "link"
            )
            link.setObjectName(sample.id)
            sample_grid.addWidget(link, row_index, 0)
            sample_grid.addWidget(ElidedLabel(sample.summary, "muted"), row_index, 1)
        cards = create_hbox(spacing=12)
        for title, grid in (("Recent files", self._recent_grid), ("Try a sample", sample_grid)):
            cards.addWidget(
                create_card(create_vbox(create_label(title, "heading"), grid, None), margin=14),
                stretch=1,
            )
        self.body.addWidget(self._create_drop_area(), stretch=1)
        self.body.addSpacing(4)
        self.body.addLayout(cards)
        QShortcut(QKeySequence.StandardKey.Paste, self).activated.connect(files.paste)

    def _create_drop_area(self) -> QFrame:
        icon_label = IconLabel("open")
        captions = [
            create_label("Drop a table here", "title"),
            create_label("A few rows may have a class already, or you can start with none."),
            create_label(
                "Excel, CSV, OpenDocument, Parquet, JSON Lines, Stata, ARFF, KEEL, Orange, or an "
                "ssdesk project",
                "muted",
            ),
        ]
        for caption in captions:
            caption.setAlignment(_CENTRE)
        files = self._files
        open_tooltip = "Choose a table or a project (Ctrl+O)."
        paste_tooltip = "Use cells copied from a spreadsheet (Ctrl+V)."
        open_button = create_button("Open a file…", open_tooltip, files.choose_file, "primary")
        paste_button = create_button("Paste a table", paste_tooltip, files.paste)
        buttons = create_hbox(None, open_button, paste_button, None)
        area = QFrame()
        area.setObjectName("drop")
        area.setLayout(create_vbox(None, icon_label, *captions, buttons, None, spacing=10))
        return area

    def refresh(self) -> None:
        clear_layout(self._recent_grid)
        paths = get_recent_files()[:6]
        for row_index, path in enumerate(paths):
            name = self.fontMetrics().elidedText(
                path.name, Qt.TextElideMode.ElideMiddle, _MAX_NAME_WIDTH
            )
            link = create_button(name, str(path), partial(self._files.open_path, path), "link")
            self._recent_grid.addWidget(link, row_index, 0)
            self._recent_grid.addWidget(ElidedLabel(str(path.parent), "muted"), row_index, 1)
        if not paths:
            hint = create_label("Files that you open will be listed here.", "muted")
            self._recent_grid.addWidget(hint, 0, 0, 1, 2)


def _create_link_grid() -> QGridLayout:
    grid = QGridLayout()
    grid.setColumnStretch(1, 1)
    grid.setVerticalSpacing(2)
    return grid
