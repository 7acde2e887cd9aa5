"""The errors that gg raises."""


class Error(RuntimeError):
    """The base of gg's errors. Raised itself when the driver or the device fails."""

    __module__ = "gg"


class ArgumentError(Error, ValueError):
    """An argument has the wrong shape, type or device, or is past a limit."""

    __module__ = "gg"


class OffsetsError(Error, ValueError):
    """Bad offsets: of this call, or of an earlier one that only the device could see."""

    __module__ = "gg"


class CompileError(Error):
    """IR that does not parse, verify or lower."""

    __module__ = "gg"
