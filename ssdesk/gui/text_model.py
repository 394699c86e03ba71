"""Controls for the project's text embedding model: its selector and the multilingual offer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from PySide6.QtWidgets import QWidget

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.roles import find_text_columns
from ssdesk.data.table import Column, Table
from ssdesk.data.text.embedding import NO_TEXT_MODEL, load_embedding_model
from ssdesk.data.text.encoder import MAX_TEXT_LENGTH
from ssdesk.data.text.known_models import ENGLISH_MODEL, KNOWN_MODELS, MULTILINGUAL_MODEL
from ssdesk.data.text.language import is_plainly_not_english
from ssdesk.gui import dialogs
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.page import Page
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    Banner,
    create_combo_box,
    create_hbox,
    create_label,
    set_combo_items,
)

_MODEL_TITLES = {
    **{model.id: f"{model.title} ({model.size_mb} MB)" for model in KNOWN_MODELS.values()},
    NO_TEXT_MODEL: "None: n-grams only",
}
_HUB_ITEM = "Another model by name…"
_DIRECTORY_ITEM = "A model in a directory…"
_TOOLTIP = (
    "A pretrained embedding model, which knows that “taxi” is like “cab”. The first run that "
    "needs one downloads it; your text stays on this computer. Without one, ssdesk compares only "
    f"the words and their parts (n-grams). The first {MAX_TEXT_LENGTH:,} characters of a cell "
    "are read."
)


def _find_non_english_columns(table: Table) -> list[Column]:
    return [column for column in find_text_columns(table) if is_plainly_not_english(column.levels)]


def _set_text_model(session: Session, name: str) -> None:
    if session.project is not None and session.project.text_model != name:
        session.apply_edit(replace(session.project, text_model=name), "Change the text model")


class _ColumnSearch(BackgroundTask):
    """Runs `find_columns` once per table, and calls `on_change` when `names` is up to date."""

    def __init__(
        self,
        parent: QWidget,
        find_columns: Callable[[Table], list[Column]],
        on_change: Callable[[], None],
    ) -> None:
        super().__init__(parent)
        self._find_columns, self._on_change = find_columns, on_change
        self._table: Table | None = None
        self.names: list[str] = []

    def clear_result(self) -> None:
        self._table, self.names = None, []

    def search_table(self, table: Table) -> None:
        if table is not self._table:
            self._table = table
            is_trivial = not any(column.levels for column in table.features)
            search = partial(self._find_columns, table)
            self.run(search, self._store_columns, is_synchronous=is_trivial)

    def _store_columns(self, columns: list[Column]) -> None:
        self.names = [column.name for column in columns]
        self._on_change()


class TextModelSelector(QWidget):
    """Edits `Project.text_model`. Hidden for a table without text."""

    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page = page
        self._model_names: list[str] = []
        self._search = _ColumnSearch(self, find_text_columns, self.refresh)
        page.session.opened.connect(self._search.clear_result)
        self.box = create_combo_box(_TOOLTIP)
        self.box.setAccessibleName("Text model")
        self.box.activated.connect(self._select_item)
        layout = create_hbox(create_label("Text model", wrap=False), self.box)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.hide()

    def refresh(self) -> None:
        project = self._page.project
        self._search.search_table(project.table)
        name = project.text_model
        titles = _MODEL_TITLES | {name: _MODEL_TITLES.get(name, quote_text(PurePath(name).name))}
        self._model_names = list(titles)
        set_combo_items(self.box, [*titles.values(), _HUB_ITEM, _DIRECTORY_ITEM], titles[name])
        self.box.setEnabled(not self._page.session.is_busy)
        self.setVisible(bool(self._search.names))

    def _select_item(self, index: int) -> None:
        self._page.banner.clear()
        if index < len(self._model_names):
            _set_text_model(self._page.session, self._model_names[index])
        elif self.box.itemText(index) == _HUB_ITEM:
            prompt = "A model2vec model on huggingface.co, such as minishlab/potion-base-32M"
            if name := (dialogs.ask_text(self, "Text model", prompt, "") or "").strip():
                self._load_and_set_model(name)
        elif directory := dialogs.ask_directory(self, "Choose the directory of a model2vec model"):
            self._load_and_set_model(str(directory))
        self.refresh()

    def _load_and_set_model(self, name: str) -> None:
        """Load the model in a job first, so that an unusable `name` is never stored."""

        def load_model(reporter: ProgressReporter) -> None:
            if load_embedding_model(name, reporter) is None and name != NO_TEXT_MODEL:
                raise UserError(
                    f"The text model {quote_text(name)} could not be downloaded.",
                    "Try again when you are online, or choose a directory that holds it.",
                )

        session = self._page.session
        self._page.start_job(
            "Loading the text model", load_model, lambda _: _set_text_model(session, name)
        )


class MultilingualOffer(Banner):
    """Offers the multilingual model while the English one would encode non-English text."""

    def __init__(self, page: Page) -> None:
        super().__init__("notice")
        self._page = page
        self._search = _ColumnSearch(self, _find_non_english_columns, self.refresh)
        page.session.opened.connect(self._search.clear_result)

    def refresh(self) -> None:
        project, model = self._page.project, MULTILINGUAL_MODEL
        self._search.search_table(project.table)
        if not self._search.names or project.text_model != ENGLISH_MODEL.id:
            self.clear()
            return
        message = (
            f"The text in {format_list(self._search.names, limit=3)} does not look English. The "
            f"multilingual model usually labels it better, and is one download of {model.size_mb} "
            "MB, at the next run."
        )
        use_model = partial(_set_text_model, self._page.session, model.id)
        self.show_messages([message], {"Use the multilingual model": use_model})
