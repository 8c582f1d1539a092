"""The one exception for faults in a program or its inputs."""


class Error(Exception):
    """A fault in a program or its inputs. It prints as the command shows it, with the lines at fault.

    `kind` is "invalid", "unsupported", "limit", "trap" or "bug". `file`, `line` and `column` are None if the fault has
    no place. Lines and columns count from 1.
    """

    __module__ = "tirlab"

    def __init__(
        self, text: str, kind: str = "invalid", message: str | None = None, place: tuple[str, int, int] | None = None
    ) -> None:
        super().__init__(text.removeprefix("error: "))
        self.kind: str = kind
        self.message: str = message or text
        self.file: str | None = place[0] if place else None
        self.line: int | None = place[1] if place else None
        self.column: int | None = place[2] if place else None
