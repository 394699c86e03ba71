"""Declarative figures, and the one pyqtgraph renderer that the GUI and the reports share."""
