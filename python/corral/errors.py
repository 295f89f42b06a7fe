"""What this package raises."""


class CorralError(Exception):
    """corral cannot do what was asked. The message says why."""


class NotActiveError(CorralError):
    """The process was not started under corral."""


class BadReportError(CorralError, ValueError):
    """A file is not a report that this release can read."""
