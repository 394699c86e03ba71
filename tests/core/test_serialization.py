from collections.abc import Mapping
from typing import Literal, Protocol

import numpy as np
import pytest

from ssdesk.core.arrays import Floats
from ssdesk.core.serialization import FormatError, deserialize, serializable, serialize, stored


class Polygon(Protocol):
    def count_corners(self) -> int: ...


@serializable("test-square")
class Square:
    side_length: float = stored("side")

    def count_corners(self) -> int:
        return 4


type Span = tuple[int, int]


@serializable("test-drawing")
class Drawing:
    is_visible: bool = stored("visible", default=True)
    layer: int = stored("layer", default=0)
    unit: Literal["mm", "in"] = stored("unit", default="mm")
    tags: tuple[str, ...] = stored("tags", default=())
    spans: tuple[Span, ...] = stored("spans", default=())
    sizes: Mapping[str, float | None] = stored("sizes", default_factory=dict)
    points: Floats | None = stored("points", default=None)
    polygon: Polygon | None = stored("polygon", default=None)


ARRAYS = {
    "integers": np.arange(2),
    "scalar": np.array(1.0),
    "swapped": np.zeros(2, np.dtype(float).newbyteorder()),
}


def test_fields_are_stored_under_their_keys():
    serialized, _ = serialize(Square(2.0))
    assert serialized == {"type": "test-square", "fields": {"side": 2.0}}
    assert deserialize(serialized, {}) == Square(2.0)


def test_valid_values_round_trip():
    sizes = {"a": None, "b": 1, "c": float("inf")}
    drawing = Drawing(False, 3, "in", ("x",), ((1, 2),), sizes, None, Square(1.5))
    assert deserialize(*serialize(drawing)) == drawing


def test_omitted_keys_take_their_defaults():
    assert deserialize({"type": "test-drawing", "fields": {}}, {}) == Drawing()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("visible", 1),
        ("layer", True),
        ("layer", 1.0),
        ("layer", None),
        ("unit", "cm"),
        ("tags", "x"),
        ("tags", ["x", 1]),
        ("spans", [[1]]),
        ("spans", [[1, "2"]]),
        ("sizes", {"map": {"a": "1"}}),
        ("sizes", {"map": {"a": 10**400}}),
        ("points", [1.0]),
        ("points", {"array": "integers"}),
        ("polygon", {"type": "test-drawing", "fields": {}}),
        ("is_visible", True),
    ],
)
def test_an_invalid_field_is_named(key, value):
    with pytest.raises(FormatError, match=repr(key)):
        deserialize({"type": "test-drawing", "fields": {key: value}}, ARRAYS)


@pytest.mark.parametrize(
    ("serialized", "expected_name"),
    [
        ({"type": "test-square", "fields": {}}, "side"),
        ({"type": "os.system", "fields": {}}, "os.system"),
        ({"array": "absent"}, "absent"),
        ({"array": "scalar"}, "scalar"),
        ({"array": "swapped"}, "swapped"),
        ({"float": "many"}, "many"),
    ],
)
def test_an_invalid_value_is_named(serialized, expected_name):
    with pytest.raises(FormatError, match=expected_name):
        deserialize(serialized, ARRAYS)
