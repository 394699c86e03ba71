"""A browser for the bundled Markdown manual."""

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QImage,
    QTextBlock,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextLength,
    QTextTable,
    QTextTableFormat,
)
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from ssdesk.assets import MANUAL
from ssdesk.gui.widgets.basic import create_button, create_hbox, create_vbox
from ssdesk.plots.theme import get_current_theme

_IMAGE_WIDTH = 760
_SMOOTH = Qt.TransformationMode.SmoothTransformation


class ManualWindow(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("ssdesk manual")
        self.browser = QTextBrowser(openExternalLinks=True)
        self.browser.document().setDocumentMargin(20)
        self.browser.sourceChanged.connect(self._format_document)
        self.browser.setAccessibleName("The manual")
        back_button = create_button("Back", "The page before.", self.browser.backward)
        back_button.setEnabled(False)
        self.browser.backwardAvailable.connect(back_button.setEnabled)
        back_button.setShortcut("Alt+Left")
        contents_button = create_button(
            "Contents", "All pages of the manual.", lambda: self.show_topic("index")
        )
        close_button = create_button("Close", "Close the manual (Esc).", self.close)
        for navigation_button in (back_button, contents_button, close_button):
            navigation_button.setAutoDefault(False)  # Enter follows a link.
        layout = create_vbox(
            create_hbox(back_button, contents_button, None, close_button), self.browser
        )
        layout.setContentsMargins(10, 10, 10, 10)
        self.setLayout(layout)
        self.setWindowFlag(Qt.WindowType.Window)
        self.resize(880, 660)

    def show_topic(self, topic: str) -> None:
        page = QUrl.fromLocalFile(MANUAL / f"{topic}.md")
        self.browser.setSource(page, QTextDocument.ResourceType.MarkdownResource)
        self.show()
        self.raise_()
        self.browser.setFocus()

    def _format_document(self) -> None:
        """Add the spacing and image scaling that Qt's Markdown renderer lacks."""
        document = self.browser.document()
        block = document.begin()
        while block.isValid():
            _format_block(block)
            block = block.next()
        for frame in document.rootFrame().childFrames():
            if isinstance(frame, QTextTable):
                table_format = QTextTableFormat(frame.format())
                table_format.setCellPadding(5)
                table_format.setWidth(QTextLength(QTextLength.Type.PercentageLength, 99))
                table_format.setBorder(1)
                table_format.setBorderStyle(QTextTableFormat.BorderStyle.BorderStyle_Solid)
                table_format.setTopMargin(6)
                table_format.setBorderCollapse(True)
                table_format.setBorderBrush(QColor(get_current_theme().border))
                table_format.setBottomMargin(10)
                frame.setFormat(table_format)
        cursor = QTextCursor(document)
        while not (cursor := document.find("\ufffc", cursor)).isNull():
            image_format = cursor.charFormat().toImageFormat()
            # QTextDocument scales without smoothing, which makes text in images illegible.
            width = round(_IMAGE_WIDTH * self.devicePixelRatioF())
            scaled = QImage(str(MANUAL / image_format.name())).scaledToWidth(width, _SMOOTH)
            image_format.setName(f"scaled:{image_format.name()}")
            document.addResource(
                QTextDocument.ResourceType.ImageResource, image_format.name(), scaled
            )
            image_format.setWidth(_IMAGE_WIDTH)
            cursor.setCharFormat(image_format)


def _format_block(block: QTextBlock) -> None:
    block_format, cursor = block.blockFormat(), QTextCursor(block)
    if block_format.headingLevel():
        block_format.setTopMargin(18 if block_format.headingLevel() > 1 else 0)
        block_format.setBottomMargin(8)
    elif block_format.hasProperty(QTextFormat.Property.BlockCodeFence):
        block_format.setBackground(QColor(get_current_theme().window))
        block_format.setNonBreakableLines(False)
        language = QTextFormat.Property.BlockCodeLanguage
        if block.previous().blockFormat().property(language) != block_format.property(language):
            block_format.setTopMargin(9)
    elif cursor.currentTable() is None:
        block_format.setTopMargin(3 if block.textList() else 9)
        block_format.setBottomMargin(3 if block.textList() else 9)
    cursor.setBlockFormat(block_format)
