"""Copy an .xlsx or .xlsm package with some cells of one sheet set, and all else as it was."""
