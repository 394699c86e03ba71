"""Page factories by sidebar title. Importing this module loads the numeric libraries."""

from collections.abc import Callable

from ssdesk.gui.page import Page
from ssdesk.gui.pages.compare.page import ComparePage
from ssdesk.gui.pages.data.page import DataPage
from ssdesk.gui.pages.discretize import DiscretizePage
from ssdesk.gui.pages.features import FeaturesPage
from ssdesk.gui.pages.label.page import LabelPage
from ssdesk.gui.pages.report import ReportPage
from ssdesk.gui.pages.review.page import ReviewPage
from ssdesk.gui.session import Session

PAGES: dict[str, Callable[[Session], Page]] = {
    "Data": DataPage,
    "Discretize": DiscretizePage,
    "Label": LabelPage,
    "Features": FeaturesPage,
    "Review": ReviewPage,
    "Compare": ComparePage,
    "Report": ReportPage,
}
