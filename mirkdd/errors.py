"""The exceptions that mirkdd raises for user errors. Each message is one line, with the invalid value and a remedy."""


class MirkddError(Exception):
    """Base class of every exception that mirkdd raises deliberately."""


class AudioError(MirkddError):
    """A recording cannot be read, or contains no usable audio."""


class InputError(MirkddError):
    """An argument, a manifest or a notes file is invalid."""


class StoreError(MirkddError):
    """A store is missing or corrupt, or does not support the requested operation."""


def format_error(error: Exception) -> str:
    """Return the message of `error` on one line. That of an `OSError` omits the error number."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(line.strip() for line in str(error).splitlines() if line.strip())
