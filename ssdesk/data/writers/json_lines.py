"""Write JSON Lines: one object per row, in UTF-8."""

import datetime
import json
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, BinaryIO


def write_json_lines(
    file: BinaryIO, names: Sequence[str], blocks: Iterable[Sequence[Sequence[Any]]]
) -> None:
    """Each block is a list of columns. `names` are distinct."""
    keys = [f"{_encode(name)}:" for name in names]
    for block in blocks:
        columns = (
            [key + _format_value(value) for value in values]
            for key, values in zip(keys, block, strict=True)
        )
        lines = (f"{{{','.join(members)}}}\n" for members in zip(*columns, strict=True))
        file.write("".join(lines).encode(errors="replace"))


def _format_value(value: Any) -> str:
    if isinstance(value, float | Decimal):  # JSON has no NaN and no infinity.
        if math.isnan(value):
            return "null"
        return _encode(str(value)) if math.isinf(value) else str(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{_encode(str(k))}:{_format_value(v)}' for k, v in value.items())}}}"
    return _encode(value)


def _convert_to_text(value: Any) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=_convert_to_text).encode
