"""The text models that ssdesk offers, with their pinned revisions. Standard library only."""

from typing import NamedTuple

MODEL_FILE_NAMES = ("config.json", "tokenizer.json", "model.safetensors")


class KnownModel(NamedTuple):
    id: str
    title: str
    size_mb: int
    is_multilingual: bool
    revision: str
    file_hashes: tuple[str, ...]  # SHA-256, in the order of MODEL_FILE_NAMES.


ENGLISH_MODEL = KnownModel(
    id="minishlab/potion-base-8M",
    title="English",
    size_mb=31,
    is_multilingual=False,
    revision="bf8b056651a2c21b8d2565580b8569da283cab23",
    file_hashes=(
        "2a6ac0e9aaa356a68a5688070db78fc3a464fefe85d2f06a1905ce3718687553",
        "e67e803f624fb4d67dea1c730d06e1067e1b14d830e2c2202569e3ef0f70bb50",
        "f65d0f325faadc1e121c319e2faa41170d3fa07d8c89abd48ca5358d9a223de2",
    ),
)
MULTILINGUAL_MODEL = KnownModel(
    id="minishlab/potion-multilingual-128M",
    title="Multilingual",
    size_mb=531,
    is_multilingual=True,
    revision="73908c3438cf03b6a01bcb9611d62b23d0726f08",
    file_hashes=(
        "595e4cab2093732efd5dbe084fd5c1826b5eea693b73b4c1fd971672867d2e54",
        "19f1909063da3cfe3bd83a782381f040dccea475f4816de11116444a73e1b6a1",
        "14b5eb39cb4ce5666da8ad1f3dc6be4346e9b2d601c073302fa0a31bf7943397",
    ),
)
KNOWN_MODELS = {model.id: model for model in (ENGLISH_MODEL, MULTILINGUAL_MODEL)}
