"""Structural validation of a deserialized project: lengths, shapes, index ranges and references.

Deserialization has checked every value's type. These checks cover the relations between values
that the rest of the program relies on, so that a damaged file is refused when it is opened.
"""
