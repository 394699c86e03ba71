"""PyInstaller's QtGui hook, without the GTK theme plug-in, which depends on all of GTK."""

from PyInstaller.utils.hooks.qt import add_qt6_dependencies

hiddenimports, all_binaries, datas = add_qt6_dependencies(__file__)
binaries = [(source, destination) for source, destination in all_binaries if "qgtk3" not in source]
