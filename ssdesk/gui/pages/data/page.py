"""The Data page: shows the table, and applies edits to its columns and read options."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtWidgets import QTabWidget

from ssdesk.core.arrays import UNLABELLED, Bools
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.edit import create_target, with_roles
from ssdesk.data.leakage import LEAKAGE_CODE
from ssdesk.data.notices import Notice, format_notice
from ssdesk.data.remedies import OPTION_BY_NOTICE_CODE
from ssdesk.data.table import Column, ReadOptions, Role, Table
from ssdesk.data.target import list_target_candidates, remove_ambiguity_notice
from ssdesk.gui import dialogs
from ssdesk.gui.page import Page
from ssdesk.gui.pages.data.class_lists import ClassList
from ssdesk.gui.pages.data.panels import ClassPanel, ColumnsPanel
from ssdesk.gui.session import Session
from ssdesk.gui.text_model import MultilingualOffer
from ssdesk.gui.widgets.basic import Banner, BannerActions, create_button, create_hbox
from ssdesk.gui.widgets.read_options import ReadOptionsPanel
from ssdesk.gui.widgets.rows_view import RowFilter, RowsView
from ssdesk.project.merge import count_lost_labels
from ssdesk.project.opening import reread_source
from ssdesk.project.project import Project

_MAX_CANDIDATE_BUTTONS = 3
_MAX_CAPTION_LENGTH = 24
# The buttons that add a notice's marker to `ReadOptions.not_missing`.
_MARKER_CAPTIONS = {"unlabelled_marker": "Make {} a class", "sentinel_values": "Keep {}"}


class DataPage(Page):
    manual_page = "files"

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Data", "Check the columns and the class, then press Run.")
        self._shown_state: tuple[object, ...] = ()
        tooltip = "Fill in the missing labels, with the method chosen on the Label page (Ctrl+R)."
        self.run_button = create_button("Run", tooltip, self.run, "primary")
        self.header.addWidget(self.run_button)
        self.target_question = Banner("warning")
        self.start_offer = Banner("notice")
        self.notices = Banner("notice")
        self.multilingual_offer = MultilingualOffer(self)
        self.rows = RowsView()
        self.columns = ColumnsPanel(self._edit_table)
        self.reading = ReadOptionsPanel("Read again")
        self.reading.accepted.connect(self._reread_source)
        self.classes = ClassPanel(self, self._edit_table, self.create_target)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.rows, "Rows")
        self.tabs.addTab(self.columns, "Columns")
        self.tabs.addTab(self.reading, "How it was read")
        self.tabs.currentChanged.connect(self.refresh)
        self.body.addWidget(self.target_question)
        self.body.addWidget(self.start_offer)
        self.body.addWidget(self.notices)
        self.body.addWidget(self.multilingual_offer)
        self.body.addLayout(create_hbox(self.tabs, self.classes, spacing=12), stretch=1)

    def reset(self) -> None:
        self._shown_state = ()
        self.rows.reset()
        self.classes.reset()
        self.reading.clear_source()
        self.columns.model.show_table(None)
        self.tabs.setCurrentIndex(0)

    def refresh(self) -> None:
        project, is_idle = self.project, not self.session.is_busy
        table = project.table
        self.run_button.setEnabled(is_idle)
        self.classes.refresh()
        self.multilingual_offer.refresh()
        if self._shown_state != (table, project.edits):
            self._shown_state = table, project.edits
            self._show_target_question(table)
            self._show_start_offer()
            self._show_notices(remove_ambiguity_notice(table))
            self.rows.show_columns(
                _get_display_columns(project), project.labels.classes, _build_row_filters(project)
            )
        self.columns.show_table(table, is_idle)
        if self.tabs.currentWidget() is self.reading:
            self.reading.show_source(table.source, table.options)

    def _show_target_question(self, table: Table) -> None:
        """Ask while the class column is a guess among several, or there is none."""
        names = list_target_candidates(table)[:_MAX_CANDIDATE_BUTTONS]
        actions: dict[str, Callable[[], None]] = {
            _quote_caption(name): partial(self.classes.choose_target, name) for name in names
        }
        if table.target is None:
            detail = "Nothing in the file says so." if names else "None was found."
            actions["New column…"] = self.classes.create_target
        else:
            detail = f"{quote_text(table.target.name)} is a guess."
        is_open = bool(names) if table.target else not self.project.labels.classes
        messages = [f"Which column holds the classes to fill in? {detail}"] if is_open else []
        self.target_question.show_messages(messages, actions)

    def _show_start_offer(self) -> None:
        """Without a label there is nothing to run on, so lead to the Review page."""
        labels = self.project.labels
        actions: dict[str, Callable[[], None]] = {}
        text = "No row has a label yet. ssdesk will show you typical rows to begin with"
        if labels.classes:
            text += ", and suggest classes from their names." if self.project.text_columns else "."
        else:
            text += ". List your classes first, or type them as you go."
            actions["List the classes…"] = self.classes.add_classes
        actions["Start labelling"] = partial(self.session.page_requested.emit, "Review")
        is_offered = not labels.labelled_count and not self.target_question.messages
        self.start_offer.show_messages([text] * is_offered, actions)

    def _show_notices(self, table: Table) -> None:
        """Notices with a one-click remedy come first, so that they are not folded away."""
        remedies = {
            format_notice(notice): self._get_remedy(table, notice)
            for notice in table.notice_records
        }
        messages = sorted(table.notices, key=lambda message: not remedies.get(message))
        for notice in table.notice_records:
            if hasattr(table.options, OPTION_BY_NOTICE_CODE.get(notice.code, "")):
                show_options = {"Change…": partial(self.tabs.setCurrentWidget, self.reading)}
                message = format_notice(notice)
                remedies[message] = remedies[message] or show_options
        self.notices.show_messages(messages, actions_by_message=remedies)

    def _get_remedy(self, table: Table, notice: Notice) -> BannerActions:
        if notice.code == "merged_spellings":
            options = replace(table.options, spellings="keep")
            return {"Keep spellings apart": partial(self._reread_source, options)}
        if caption := _MARKER_CAPTIONS.get(notice.code):
            marker = str(notice.parameters["marker"])
            options = replace(table.options, not_missing=(*table.options.not_missing, marker))
            return {caption.format(_quote_caption(marker)): partial(self._reread_source, options)}
        if notice.code == LEAKAGE_CODE and notice.column_name:
            roles: dict[str, Role] = {notice.column_name: "feature"}

            def use_column(old: Table, reporter: ProgressReporter) -> Table:
                return with_roles(old, roles, reporter)

            return {"Use it anyway": partial(self._edit_table, "Change role", use_column)}
        return {}

    def create_target(self, class_list: ClassList) -> None:
        self._edit_table(
            "Create a class column",
            lambda table, reporter: create_target(table, class_list.column_name, reporter),
            class_list.classes,
        )

    def _edit_table(
        self,
        name: str,
        transform: Callable[[Table, ProgressReporter], Table],
        added_classes: tuple[str, ...] = (),
    ) -> None:
        previous = self.project.table

        def apply_result(table: Table) -> None:
            if self.project.table is previous:  # False after an undo during the job.
                with self.catch_user_errors():
                    project = self.project.with_table(table)
                    project = project.with_classes(added_classes) if added_classes else project
                    self._confirm_and_edit(project, name)

        self.start_job(name, partial(transform, previous), apply_result)

    def _reread_source(self, options: ReadOptions) -> None:
        previous = self.project

        def apply_result(project: Project) -> None:
            if self.project is previous:
                if self._confirm_and_edit(project, "Read again"):
                    self.tabs.setCurrentIndex(0)
            else:  # Repeat, to keep the annotations that were added during the job.
                self._reread_source(options)

        self.start_job("Reading again", partial(reread_source, previous, options), apply_result)

    def _confirm_and_edit(self, project: Project, name: str) -> bool:
        """Ask first if `project` drops annotations or runs. Return whether it was applied."""
        previous = self.project
        dropped_counts = {
            "typed label": count_lost_labels(previous, project),
            "run": len(previous.all_runs) - len(project.all_runs),
        }
        if lost := [format_count(count, noun) for noun, count in dropped_counts.items() if count]:
            question = f"Drop {' and '.join(lost)}?"
            detail = "This change leaves no place for that work. Undo brings it back."
            if dialogs.ask_choice(self, question, detail, ["Discard"]) is None:
                return False
        self.session.apply_edit(project, name)
        return True


def _quote_caption(text: str) -> str:
    """`text` for a button: shortened in the middle."""
    if len(text) > _MAX_CAPTION_LENGTH:
        text = f"{text[: _MAX_CAPTION_LENGTH // 2]}…{text[-_MAX_CAPTION_LENGTH // 2 :]}"
    return quote_text(text)


def _get_display_columns(project: Project) -> list[Column]:
    """Put the target column first, with the current labels and without the hidden ones."""
    table, labels = project.table, project.labels
    other_columns = [column for column in table.columns if column is not table.target]
    if table.target is None and not labels.classes:
        return other_columns
    target = table.target or Column("Class", "category", "target", labels.given)
    return [replace(target, values=labels.given, levels=labels.classes), *other_columns]


def _build_row_filters(project: Project) -> dict[str, RowFilter]:
    given, features = project.labels.given, project.table.features

    def find_incomplete_rows() -> Bools:
        has_missing = np.zeros(len(given), dtype=bool)
        for column in features:
            has_missing |= column.is_missing
        return has_missing

    filters: dict[str, RowFilter] = {
        "Labelled rows": lambda: given != UNLABELLED,
        "Unlabelled rows": lambda: given == UNLABELLED,
        "Rows with gaps": find_incomplete_rows,
    }
    for code, name in enumerate(project.labels.classes):
        filters[f"Class: {name}"] = partial(np.equal, given, code)
    return filters
