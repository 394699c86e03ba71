"""The Qt user interface. All analysis is in the lower layers."""
