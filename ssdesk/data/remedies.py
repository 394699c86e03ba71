"""The option that acts on each notice. A notice's own text names no interface.

The terminal appends the option, and the window offers a button.
"""

# Names of `ReadOptions` and `RoleOverrides` settings, as the argument parser stores them.
OPTION_BY_NOTICE_CODE = {
    "fallback_encoding": "encoding",
    "default_sheet": "sheet",
    "assumed_decimal_mark": "decimal",
    "assumed_thousands_mark": "decimal",
    "assumed_date_order": "date_order",
    "mostly_numbers": "missing",
    "possible_sentinel": "missing",
    "marker_as_class": "missing",
    "sentinel_values": "not_missing",
    "unlabelled_marker": "not_missing",
    "filled_with_label": "use",
    "too_many_classes": "target",
    "ambiguous_target": "target",
    "undecided_target": "target",
}
