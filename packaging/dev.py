"""Entry point of the development commands. This file must also parse in Python 2.7."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit(
            "ssdesk requires Python 3.14 or later, but this is Python "
            + sys.version.split()[0]
            + ". Install Python 3.14 and start this script with python3.14."
        )

    from dev_commands import main

    main(sys.argv[1:])
