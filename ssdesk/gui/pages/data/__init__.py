"""The Data page: rows, columns, classes and read options."""
