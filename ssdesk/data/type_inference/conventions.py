"""The conventions of bank, survey and laboratory exports, as one table of patterns.

The parsers know plain numbers and dates. Each entry here adds a notation, a marker or a column
name to them. Value patterns are matched once per shape or level, never once per cell.
"""

import re
from functools import partial
from typing import Literal, NamedTuple

from ssdesk.core.formatting import SECONDS_PER_CALENDAR_UNIT

_compile = partial(re.compile, flags=re.IGNORECASE)

# Cells

# Keeps a spreadsheet from converting a code: ="007". Unquoted by the scan, like the apostrophe.
TEXT_FORMULA = re.compile(r'="((?:[^"]|"")*)"')

# Excel's errors since 2018. The older ones are among the missing-value markers.
RECENT_SPREADSHEET_ERRORS = frozenset(
    f"#{name}!"
    for name in ("FIELD", "BLOCKED", "CONNECT", "BUSY", "UNKNOWN", "PYTHON", "EXTERNAL", "TIMEOUT")
)

# A value that is not known yet. Any number of these may occur among numbers and dates.
PLACEHOLDER = _compile(
    r"[(\[]?(?:t\.?b\.?[acd]\.?|to be \w+|to ?do|pending|redacted|withheld|confidential|none|n/a"
    r"|unknown|missing|unavailable|not \w+(?: \w+)?|no (?:data|answer|value)|offen|\?\?+|xx+"
    r"|0{2,4}[-/.]00[-/.]0{2,4}(?: 00:00:00)?)[)\]]?"
)

# Numbers. These patterns match shapes, in which every digit but 0 is 1.

CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪฿]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|SEK|kr\.?) "

type Qualifier = Literal["", "negative", "debit", "credit", "below", "above", "zero", "undetected"]


class NumberNotation(NamedTuple):
    """The group `number` holds a plain number, and the group `unit` its unit, if there is one."""

    pattern: re.Pattern[str]
    qualifier: Qualifier


def _create_notation(template: str, qualifier: Qualifier) -> NumberNotation:
    unit = rf"(?P<unit>{CURRENCY}|[A-Z]{{3}}|%)"
    pattern = template.replace("NUMBER", r"(?P<number>\S.*?)").replace("UNIT", unit)
    return NumberNotation(re.compile(pattern), qualifier)


# The first entry whose `number` parses applies.
NUMBER_NOTATIONS = (
    _create_notation(r"NUMBER ?\(?(?i:dr|debit)\.?\)?", "debit"),
    _create_notation(r"NUMBER ?\(?(?i:cr|credit)\.?\)?", "credit"),
    _create_notation(r"(?i:dr)\.? ?NUMBER", "debit"),
    _create_notation(r"(?i:cr)\.? ?NUMBER", "credit"),
    _create_notation(r"NUMBER(?<=[.,][01]{2}) ?DB", "debit"),
    _create_notation(r"NUMBER(?<=,[01]{2}) ?S", "debit"),  # Soll and Haben.
    _create_notation(r"NUMBER(?<=,[01]{2}) ?H", "credit"),
    _create_notation(r"UNIT *\( *NUMBER *\)", "negative"),
    _create_notation(r"\( *NUMBER *\)(?: *UNIT)?", "negative"),
    _create_notation(r"(?:UNIT *)?(?:- +|[\u2013\u25b2\u25b3] *)NUMBER", "negative"),
    _create_notation(r"(?:UNIT *)?\+ *NUMBER", ""),
    _create_notation(r"NUMBER +-", "negative"),
    _create_notation(r"NUMBER(?<=[.,][01]{2}) ?\+", ""),
    _create_notation(r"UNIT {2,}NUMBER", ""),  # The accounting format pads with spaces,
    _create_notation(r"UNIT *-", "zero"),  # and shows zero as a dash.
    _create_notation(r"- +UNIT", "zero"),
    _create_notation(r"(?:<=?|≤) *NUMBER", "below"),
    _create_notation(r"(?:>=?|≥) *NUMBER", "above"),
    _create_notation(r"(?i:< ?(?:l{1,2}o[dqr]|m?dl|rl)|bdl|bl[dq]|not detected)", "undetected"),
)

# A column's minimum is a missing value if it is one of these and far below all other values.
NEGATIVE_SENTINELS = frozenset(
    {-99, -999, -9999, -99999, -999999, -99.9, -99.99, -999.9, -999.99, -9999.9, -999.25}
)
# These are real values too often to be removed, so they only cause a notice.
POSITIVE_SENTINELS = frozenset({999, 9999, 99999, 999999, 999.9, 9999.9})

# Durations and times of day. These patterns match shapes, in which every digit is 0.

SECONDS_PER_UNIT = {
    **SECONDS_PER_CALENDAR_UNIT,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
    "millis": 0.001,
}
_AMOUNT = r"0{1,9}(?:[.,]0{1,9})?"
_DAYS = r"(?:(?P<days>0{1,6})(?: ?d(?:ays?)?,? |[.:](?=00:00:00)))?"
_SECONDS = r"(?P<seconds>00(?:[.,]0{1,9})?)"
_MERIDIEM = r" ?(?P<meridiem>[ap])\.?m\.?"
DURATION_FORMATS = tuple(
    _compile(f"(?P<sign>-)?{pattern}")
    for pattern in (
        rf"{_DAYS}(?P<hours>0{{1,6}}):(?P<minutes>00)(?::{_SECONDS})?",
        r"(?P<minutes>0{1,4}):(?P<seconds>00[.,]0{1,9})",
        rf"(?P<hours>00?)(?::(?P<minutes>00)(?::{_SECONDS})?)?{_MERIDIEM}",
        r"(?P<hours>00?)h(?P<minutes>00)",
        rf"(?=0)(?-i:(?!0+[DHS]$))"  # 3D, 1H and 5S are codes.
        rf"(?:(?P<years>{_AMOUNT}) ?y(?:ea)?rs?,? ?)?"
        rf"(?:(?P<months>{_AMOUNT}) ?m(?:on|o|th|onth)s?,? ?)?"
        rf"(?:(?P<weeks>{_AMOUNT}) ?w(?:ee)?ks?,? ?)?"
        rf"(?:(?P<days>{_AMOUNT}) ?d(?:ays?)?,? ?)?"
        rf"(?:(?P<hours>{_AMOUNT}) ?h(?:(?:ou)?rs?)?,? ?)?"
        rf"(?:(?P<minutes>{_AMOUNT}) ?(?-i:m|[mM]in(?:ute)?s?),? ?)?"
        rf"(?:(?P<seconds>{_AMOUNT}) ?s(?:ec(?:ond)?s?)? ?)?(?:(?P<millis>{_AMOUNT}) ?ms)?",
        rf"P(?=0+DT|T0)(?:(?P<days>{_AMOUNT})D)?T(?:(?P<hours>{_AMOUNT})H)?"  # ISO 8601
        rf"(?:(?P<minutes>{_AMOUNT})M)?(?:(?P<seconds>{_AMOUNT})S)?",
    )
)

# Time zones: hours east of UTC, or an IANA key. An ambiguous abbreviation has its usual meaning.
_NAMES_BY_ZONE: dict[float | str, str] = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "PDT MST",
    -6: "MDT CST",
    -5: "CDT EST",
    -4: "EDT AST",
    -3.5: "NST",
    -3: "ADT BRT ART",
    -2.5: "NDT",
    0: "UTC GMT WET",
    1: "BST CET MEZ WEST WAT",
    2: "CEST MESZ EET SAST CAT",
    3: "EEST MSK EAT TRT",
    4: "GST",
    5: "PKT",
    5.5: "IST",
    7: "ICT WIB",
    8: "SGT HKT AWST PHT MYT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
    "America/New_York": "ET",
    "America/Chicago": "CT",
    "America/Denver": "MT",
    "America/Los_Angeles": "PT",
}
TIME_ZONES = {name: zone for zone, names in _NAMES_BY_ZONE.items() for name in names.split()}

# Labels


class UnlabelledMarker(NamedTuple):
    pattern: re.Pattern[str]
    # Beside a level that matches this, the marker is a class.
    counterpart: re.Pattern[str] | None = None
    min_class_count: int = 0  # With fewer other classes, the marker is a class.


UNLABELLED_MARKERS = (
    UnlabelledMarker(
        _compile(
            r"[(\[<]?(?:(?:un|not[ _](?:yet )?|to be |non-?)"
            r"(?:categori[sz]ed|classified|assigned|label?led|coded|tagged|allocated)"
            r"|no (?:category|class|label)|not[ _]set|t\.?b\.?[acd]\.?|to be (?:determined|decided"
            r"|confirmed)|n\.a\.?|\?\?+|-9{3,}(?:\.0)?|(?:un|nicht )kategorisiert|nicht zugeordnet"
            r"|ohne kategorie|sans catégorie|non (?:classé|catégorisé)|sin (?:categoría|clasificar)"
            r"|未分類|未分类)[)\]>]?|[(\[<](?:blank|empty|none|leer|vide)[)\]>]"
        )
    ),
    UnlabelledMarker(_compile(r"to[ -]?do"), _compile(r"done|doing|in progress")),
    UnlabelledMarker(_compile(r"[-\u2013\u2014]+|\.+|…"), _compile(r"\++"), min_class_count=2),
)

# Spellings of the two truth values, case-folded.
BOOLEAN_SPELLINGS = {
    **dict.fromkeys(("y", "yes", "t", "true", "j", "ja", "wahr", "oui", "si", "sí", "1"), True),
    **dict.fromkeys(("n", "no", "f", "false", "nein", "nee", "falsch", "non", "0"), False),
}

# Headers

# In the row below the questions, for a question that has one column (SurveyMonkey).
SURVEY_SUBHEADER = _compile(r"(?:open-ended )?response|other \(please specify\)")
# In the last of three header rows (Qualtrics).
IMPORT_METADATA = re.compile(r"""\{\s*["']ImportId["']\s*:.*""")

# Column names. These patterns match one lowercase word of a name.

TARGET_WORD = re.compile(r"class(?:es|e|ification)?|labels?|target|klasse|clase")
LIKELY_TARGET_WORD = re.compile(
    r"y|category|type|species|outcome|diagnosis|grade|status|result|verdict|variety|quality|segment"
    r"|decision|churn|survived|response|kind|kategorie|catégorie|categor[ií]a|sentiment|topic|intent"
)
# Likely targets that, in dated records, the exporting system usually fills in.
SYSTEM_FIELD_WORD = re.compile(r"type|status|kind|result|response")
# At the end of a name, these outweigh the words below: "Cost centre", "Tax code".
GROUPING_WORD = re.compile(r"code|cent(?:re|er)|method|group|band|rating|tier|level|reason|tag")
FREE_TEXT_WORD = re.compile(
    r"(?:note|comment|remark|detail)s?|description|memo|narrati(?:ve|on)|particulars|reference"
    r"|feedback|specify|explain|message|bemerkung(?:en)?|kommentar|verwendungszweck|commentaires?"
)
MONEY_WORD = re.compile(
    r"(?:amount|debit|credit|price|cost|fee|charge|deposit|withdrawal|payment|refund)s?|amt|balance"
    r"|bal|money|paid|vat|tax|discount|tip|salary|betrag|saldo|soll|haben|montant|solde"
    r"|débit|crédit|importe"
)
QUANTITY_WORD = re.compile(r"total|qty|quantity|count|units|menge|anzahl")
DATE_WORD = re.compile(
    r"date|datum|fecha|timestamp|stamp|datetime|dob|born|birthday|created|updated|modified"
)
# These also name quantities, so their numbers are dates only within recent years.
EVENT_WORD = re.compile(
    r"shipped|ordered|delivered|posted|booked|received|opened|closed|due|start(?:ed)?|end(?:ed)?"
    r"|joined|hired|admitted|discharged|sampled|collected|submitted|expir(?:y|es)|deadline|day|when"
)
