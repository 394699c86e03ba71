"""The list of sample tables. It imports no scientific library, so that start-up is fast."""

from typing import NamedTuple


class Sample(NamedTuple):
    id: str
    title: str
    summary: str
    labels_per_class: int | None  # The other labels are hidden. None hides no label.


SAMPLES = (
    Sample("payments", "Card payments", "2,000 invented payments with a merchant and a note", None),
    Sample("customers", "Customers", "3,000 invented accounts with an id, a date and gaps", None),
    Sample("iris", "Iris flowers", "150 flowers of three species, five labels each", 5),
    Sample("wine", "Wines", "178 wines of three cultivars, six labels each", 6),
    Sample("gaussians", "Seven Gaussians", "1,750 generated points in seven clouds", 3),
    Sample("two-groups", "Two groups", "588 generated rows; two of five columns matter", 15),
)
