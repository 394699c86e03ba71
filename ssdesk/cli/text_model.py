"""Suggesting the multilingual text model on the command line."""

from collections.abc import Mapping, Sequence

from ssdesk.core.formatting import format_list
from ssdesk.data.text.known_models import ENGLISH_MODEL, MULTILINGUAL_MODEL
from ssdesk.data.text.language import is_plainly_not_english


def suggest_text_model(
    text_model: str | None, texts_by_column: Mapping[str, Sequence[str]]
) -> list[str]:
    """One notice if `text_model` is the English model and a column is not English, else none."""
    if text_model != ENGLISH_MODEL.id:
        return []
    names = [name for name, texts in texts_by_column.items() if is_plainly_not_english(texts)]
    if not names:
        return []
    return [
        f"The text in {format_list(names)} is not English. The multilingual model "
        f"({MULTILINGUAL_MODEL.size_mb} MB to download) may read it better: add "
        f"--text-model {MULTILINGUAL_MODEL.id}"
    ]
