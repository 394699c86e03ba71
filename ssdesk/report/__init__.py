"""Reports: one list of blocks, rendered as HTML, PDF or a workbook."""
