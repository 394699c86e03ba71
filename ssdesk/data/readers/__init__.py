"""Readers that parse each file format into a header and blocks of records."""
