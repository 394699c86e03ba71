"""The main window with its menus, sidebar and status bar. Pages are constructed lazily."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QByteArray, QEvent, QObject, QSize, Qt, QThread, QTimer
from PySide6.QtGui import (
    QActionGroup,
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
)
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QMainWindow,
    QMenu,
    QMessageBox,
    QProgressBar,
    QStackedWidget,
    QStatusBar,
    QWidget,
)
from shiboken6 import isValid

from ssdesk import __version__
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.data.samples import SAMPLES
from ssdesk.gui import dialogs
from ssdesk.gui.app_data import get_recent_files, open_preferences
from ssdesk.gui.background import Worker
from ssdesk.gui.files import FileController
from ssdesk.gui.manual import ManualWindow
from ssdesk.gui.page import Page
from ssdesk.gui.session import Session
from ssdesk.gui.theme import THEME_LABELS, apply_theme, load_icon
from ssdesk.gui.welcome import WelcomePage
from ssdesk.gui.widgets.basic import (
    BannerActions,
    ElidedLabel,
    create_button,
    create_hbox,
    create_label,
    wrap_layout,
)
from ssdesk.gui.widgets.menus import add_action
from ssdesk.plots.text import escape_mnemonics

_MESSAGE_TIMEOUT_MS = 8_000
_PAGE_CREATION_DELAY_MS = 100


class Section(NamedTuple):
    """A page as the sidebar and the View menu list it."""

    title: str
    tooltip: str

    def is_enabled(self, session: Session) -> bool:
        if session.project is not None or self.title in ("Data", "Compare"):
            return True
        return self.title == "Report" and bool(session.studies)


SECTIONS = (
    Section("Data", "The rows, the columns and the class"),
    Section("Discretize", "Cut numbers into bins, for the rules and the cuckoo search"),
    Section("Label", "Fill in the missing labels, and see how far to trust them"),
    Section("Features", "Find the columns that matter"),
    Section("Review", "Label the rows that help most, and check doubtful labels"),
    Section("Compare", "Compare methods on fully labelled tables"),
    Section("Report", "Write a report to hand over"),
)


class _Sidebar(QListWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setObjectName("sidebar")
        self.setAccessibleName("Pages")
        self.setIconSize(QSize(20, 20))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("Discretize") + 70)
        for number, section in enumerate(SECTIONS, start=1):
            QListWidgetItem(section.title, self).setToolTip(f"{section.tooltip} (Ctrl+{number}).")
        session.changed.connect(self._update_items)
        self._update_items()
        self._update_icons()

    def select_page(self, title: str) -> None:
        self.setCurrentRow([section.title for section in SECTIONS].index(title))

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:
            self._update_icons()

    def _update_icons(self) -> None:
        for index in range(self.count()):
            self.item(index).setIcon(load_icon(self.item(index).text().lower()))

    def _update_items(self) -> None:
        enabled_flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        for index, section in enumerate(SECTIONS):
            is_enabled = section.is_enabled(self._session)
            self.item(index).setFlags(enabled_flags if is_enabled else Qt.ItemFlag(0))


class MainWindow(QMainWindow):
    def __init__(self, preload: Callable[[], None]) -> None:
        """`preload` blocks until the pages and their libraries are imported."""
        super().__init__()
        self.session = Session(self, preload)
        _FocusRestorer(self.session, self)  # First: it must act before controls are disabled.
        self.files = FileController(self.session, self)
        self.welcome = WelcomePage(self.session, self.files)
        self.manual: ManualWindow | None = None
        self._pages: dict[str, Page] = {}
        self._can_close = False
        self._stack = QStackedWidget()
        self._stack.addWidget(self.welcome)
        self.sidebar = _Sidebar(self.session)
        self.sidebar.select_page("Data")
        self.status = _StatusBar(self.session)
        self.menus = _Menus(self)
        self.setCentralWidget(wrap_layout(create_hbox(self.sidebar, self._stack, spacing=0)))
        self.setStatusBar(self.status)
        self.setWindowIcon(load_icon("ssdesk", size=256))
        self.setAcceptDrops(True)
        self.sidebar.currentTextChanged.connect(self.open_page)
        self.sidebar.itemClicked.connect(lambda: self.page.take_focus())
        self.sidebar.itemActivated.connect(lambda: self.page.take_focus())
        self.session.busy_changed.connect(self._clear_stale_error)
        self.session.page_requested.connect(self.open_page)
        self.session.opened.connect(self._show_new_table)
        self.session.changed.connect(self._update_title)
        self.files.failed.connect(self.show_error)
        self._update_title()
        geometry = open_preferences().value("geometry")
        if not (isinstance(geometry, QByteArray) and self.restoreGeometry(geometry)):
            self.resize(self.screen().availableSize().boundedTo(QSize(1280, 760)))

    @property
    def page(self) -> Page:
        page = self._stack.currentWidget()
        assert isinstance(page, Page)
        return page

    def open_page(self, title: str) -> Any:
        is_welcome = title == "Data" and self.session.project is None
        page = self.welcome if is_welcome else self._get_page(title)
        self._stack.setCurrentWidget(page)
        self.sidebar.select_page(title)
        return page

    def _get_page(self, title: str) -> Page:
        if title not in self._pages:
            self.session.preload()
            from ssdesk.gui.pages.registry import PAGES

            self._pages[title] = PAGES[title](self.session)
            self._stack.addWidget(self._pages[title])
        return self._pages[title]

    def navigate_to(self, title: str) -> None:
        self.open_page(title).take_focus()

    def run_page(self) -> None:
        self.page.run()

    def export_table(self) -> None:
        self.open_page("Label").export_table()

    def apply_to_file(self) -> None:
        self.open_page("Label").apply_to_file()

    def append_file(self) -> None:
        self.open_page("Label").append_file()

    def merge_file(self) -> None:
        self.open_page("Label").merge_file()

    def check_output_path(self, path: Path, *inputs: Path) -> None:
        self.files.check_output_path(path, *inputs)

    def show_error(self, error: UserError, remedies: BannerActions | None = None) -> None:
        self.page.show_error(error, remedies)

    def show_help(self, topic: str | None = None) -> None:
        self.manual = self.manual or ManualWindow(self)
        self.manual.show_topic(topic or self.page.get_help_topic())

    def show_about(self) -> None:
        text = (
            f"ssdesk {__version__} labels a whole table from a few labelled rows.\n\n"
            "It is built on Qt (LGPL 3), pyqtgraph, numpy, scipy, pandas and scikit-learn."
        )
        QMessageBox.about(self, "About ssdesk", text)

    def set_theme(self, name: str) -> None:
        open_preferences().setValue("theme", name)
        apply_theme(name)

    def _clear_stale_error(self) -> None:
        """Hide the previous job's error when the next job starts."""
        if self.session.is_busy:
            self.page.banner.clear()

    def _show_new_table(self) -> None:
        assert self.session.project is not None
        self.open_page("Label" if self.session.project.runs else "Data")
        # Creating that page and filling it in one step would stall the window.
        QTimer.singleShot(_PAGE_CREATION_DELAY_MS, self, partial(self._get_page, "Label"))

    def _update_title(self) -> None:
        project, path = self.session.project, self.files.project_path
        name = path.name if path else project.table.source.name if project else ""
        self.setWindowTitle(f"{name.replace('[*]', '[*][*]')}[*] – ssdesk" if name else "ssdesk[*]")
        self.setWindowModified(self.session.has_unsaved_work)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        path = next(url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        # Deferred: a modal dialog here would block the drag source application.
        QTimer.singleShot(0, self, partial(self.files.open_path, Path(path)))

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._can_close and self._confirm_discard_study():
            self.files.confirm_close(self._accept_close)
        if not self._can_close:
            event.ignore()
            return
        for worker in self.findChildren(Worker):
            worker.cancel()
        for thread in self.findChildren(QThread):
            thread.wait()
        open_preferences().setValue("geometry", self.saveGeometry())
        self.files.remove_journal()

    def _confirm_discard_study(self) -> bool:
        if not self.session.has_unwritten_study:
            return True
        question = "Close without keeping the study?"
        detail = "It is in no file yet. Export it on the Compare or Report page to keep it."
        return dialogs.ask_choice(self, question, detail, ["Discard"]) == "Discard"

    def _accept_close(self) -> None:
        self._can_close = True
        self.close()  # A no-op inside closeEvent; closes the window after a save.


class _Menus(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, session, menu_bar = window, window.session, window.menuBar()
        self._populate_file_menu(menu_bar.addMenu("&File"))
        edit_menu = menu_bar.addMenu("&Edit")
        self.undo = add_action(edit_menu, "&Undo", session.undo, "Ctrl+Z")
        self.redo = add_action(edit_menu, "&Redo", session.redo, "Ctrl+Shift+Z", "Ctrl+Y")
        self._populate_view_menu(menu_bar.addMenu("&View"))
        run_menu = menu_bar.addMenu("&Run")
        self.run = add_action(run_menu, "&Run", window.run_page, "Ctrl+R", "F5")
        self.cancel = add_action(run_menu, "&Cancel", session.cancel_job, "Esc")
        help_menu = menu_bar.addMenu("&Help")
        add_action(help_menu, "Help on this &page", window.show_help, "F1")
        add_action(help_menu, "&Manual", partial(window.show_help, "index"))
        add_action(help_menu, "&About ssdesk", window.show_about)
        session.changed.connect(self._update_actions)
        session.busy_changed.connect(self._update_actions)
        self._update_actions()

    def _populate_file_menu(self, menu: QMenu) -> None:
        window, files = self._window, self._window.files
        add_action(menu, "&Open…", files.choose_file, "Ctrl+O")
        self._recent_menu = menu.addMenu("Open &recent")
        self._recent_menu.aboutToShow.connect(self._populate_recent_menu)
        sample_menu = menu.addMenu("Open a sa&mple")
        for sample in SAMPLES:
            add_action(sample_menu, sample.title, partial(files.open_sample, sample))
        add_action(menu, "&Paste a table", files.paste, "Ctrl+Shift+V")
        menu.addSeparator()
        self.save = add_action(menu, "&Save project", files.save, "Ctrl+S")
        self.save_as = add_action(menu, "Save project &as…", files.save_as, "Ctrl+Shift+S")
        menu.addSeparator()
        self.export = add_action(menu, "&Export the labelled table…", window.export_table, "Ctrl+E")
        self.apply = add_action(menu, "App&ly to another file…", window.apply_to_file)
        self.append = add_action(menu, "Appe&nd a file…", window.append_file)
        self.merge = add_action(menu, "Mer&ge labels…", window.merge_file)
        menu.addSeparator()
        add_action(menu, "&Quit", window.close, "Ctrl+Q")

    def _populate_recent_menu(self) -> None:
        self._recent_menu.clear()
        for path in get_recent_files():
            add_action(
                self._recent_menu,
                escape_mnemonics(str(path)),
                partial(self._window.files.open_path, path),
            )
        if self._recent_menu.isEmpty():
            self._recent_menu.addAction("No files yet").setEnabled(False)

    def _populate_view_menu(self, menu: QMenu) -> None:
        self._page_actions = [
            add_action(
                menu,
                section.title,
                partial(self._window.navigate_to, section.title),
                f"Ctrl+{number}",
            )
            for number, section in enumerate(SECTIONS, start=1)
        ]
        menu.addSeparator()
        theme_menu, group = menu.addMenu("&Theme"), QActionGroup(self)
        for name, text in THEME_LABELS.items():
            action = group.addAction(
                add_action(theme_menu, text, partial(self._window.set_theme, name))
            )
            action.setCheckable(True)
            action.setChecked(name == open_preferences().value("theme", "system"))

    def _update_actions(self) -> None:
        session = self._window.session
        project, is_idle = session.project, not session.is_busy
        for action in (self.save, self.save_as, self.append, self.merge):
            action.setEnabled(project is not None and is_idle)
        for action in (self.export, self.apply):
            action.setEnabled(project is not None and bool(project.runs) and is_idle)
        for action, section in zip(self._page_actions, SECTIONS, strict=True):
            action.setEnabled(section.is_enabled(session))
        self.run.setEnabled(is_idle)
        self.cancel.setEnabled(session.is_busy)
        for action, verb, name in (
            (self.undo, "&Undo", session.undo_name),
            (self.redo, "&Redo", session.redo_name),
        ):
            action.setEnabled(name is not None)
            action.setText(f"{verb}: {escape_mnemonics(name)}" if name else verb)


class _StatusBar(QStatusBar):
    """Shows the table's counts, status messages, and the job's progress with Cancel."""

    def __init__(self, session: Session) -> None:
        super().__init__(sizeGripEnabled=False)
        self._session = session
        self.counts_label = ElidedLabel(role="muted")
        self.counts_label.setIndent(8)
        self.stage_label = create_label(wrap=False)
        self.progress_bar = QProgressBar(maximum=1_000, textVisible=False)
        self.progress_bar.setFixedWidth(160)
        self.cancel_button = create_button("Cancel", "Stop this (Esc).", session.cancel_job, "link")
        self.setMinimumHeight(self.cancel_button.sizeHint().height() + 8)
        self.addWidget(self.counts_label, stretch=1)
        for widget in (self.stage_label, self.progress_bar, self.cancel_button):
            self.addPermanentWidget(widget)
        session.changed.connect(self._show_counts)
        session.busy_changed.connect(self._show_progress)
        session.busy_changed.connect(self._clear_stale_message)
        session.progress_polled.connect(self._show_progress)
        session.status_message_posted.connect(
            lambda text: self.showMessage(f" {text}", _MESSAGE_TIMEOUT_MS)
        )
        self._show_counts()
        self._show_progress()

    def _show_counts(self) -> None:
        self.clearMessage()
        project = self._session.project
        if project is None:
            self.counts_label.setText("No table is open.")
            return
        table, labels = project.table, project.labels
        parts = (
            format_count(table.row_count, "row"),
            format_count(len(table.features), "feature"),
            f"{labels.labelled_count:,} labelled",
            f"{table.row_count - labels.labelled_count:,} unlabelled",
            format_count(len(labels.classes), "class", "classes"),
        )
        self.counts_label.setText("  ·  ".join(parts))

    def _clear_stale_message(self) -> None:
        if self._session.is_busy:  # "Run 1 has finished" must not show during run 2.
            self.clearMessage()

    def _show_progress(self) -> None:
        worker = self._session.worker
        if worker is not None:
            self.stage_label.setText(f"{worker.step.stage[:70]}…")
            # Set before showing: a visible bar repaints synchronously, with all pending updates.
            self.progress_bar.setValue(round(worker.step.fraction * self.progress_bar.maximum()))
        for widget in (self.stage_label, self.progress_bar, self.cancel_button):
            widget.setVisible(worker is not None)


class _FocusRestorer(QObject):
    """Restores the keyboard focus to a control that was disabled during a job."""

    def __init__(self, session: Session, window: QWidget) -> None:
        super().__init__(window)
        self._session, self._window = session, window
        self._original_widget: QWidget | None = None
        self._fallback_widget: QWidget | None = None  # The widget to which Qt moved the focus.
        session.busy_changed.connect(self._on_busy_changed)

    def _on_busy_changed(self) -> None:
        # The timers let the pages disable or enable their controls first.
        if self._session.is_busy:
            self._original_widget = self._window.focusWidget()
            QTimer.singleShot(0, self, self._record_fallback)
        else:
            QTimer.singleShot(0, self, self._restore_focus)

    def _record_fallback(self) -> None:
        self._fallback_widget = self._window.focusWidget()

    def _restore_focus(self) -> None:
        original, current = self._original_widget, self._window.focusWidget()
        has_user_moved_focus = (
            current is not self._fallback_widget and current is not None and current.isVisible()
        )
        if has_user_moved_focus or original is None:
            return
        if isValid(original) and original.isVisible():
            original.setFocus()
