"""The exception for errors that the user can correct."""


class UserError(ValueError):
    """The arguments are the problem, then the remedy. Any other exception is a bug to log.

    Outside `cli/` and `gui/`, the text names no option, command or control. If a parameter of
    `read_table` corrects the error, `read_option` names it, and each interface words that itself.
    """

    def __init__(self, *sentences: str, read_option: str | None = None) -> None:
        super().__init__(*sentences)
        self.read_option = read_option
        if read_option is not None:  # Only a traceback shows notes.
            self.add_note(f"Pass {read_option}= to read_table.")

    def __str__(self) -> str:
        return " ".join(self.args)
