"""The one error that bad input raises."""


class InputError(ValueError):
    """Input that leadline cannot use. `cause` says what is wrong and where; `remedy` says what to do."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"
