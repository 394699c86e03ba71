"""A table's notices for the terminal, each with the option that acts on it."""

from ssdesk.cli.terminal import append_option
from ssdesk.data.notices import format_notice
from ssdesk.data.remedies import OPTION_BY_NOTICE_CODE
from ssdesk.data.table import Table


def format_table_notices(table: Table) -> list[str]:
    option_by_text = {
        format_notice(notice): OPTION_BY_NOTICE_CODE.get(notice.code)
        for notice in table.notice_records
    }
    return [append_option(text, option_by_text.get(text)) for text in table.notices]
