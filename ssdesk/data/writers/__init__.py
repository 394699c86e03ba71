"""Writers that serialize blocks of cells as CSV, an Excel workbook, Parquet or JSON Lines."""
