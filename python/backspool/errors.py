"""What can go wrong, sorted by what the caller should do next."""


class BackspoolError(Exception):
    """The base of all the others."""


class NotFoundError(BackspoolError, LookupError):
    """The thing named is not there."""


class InvalidError(BackspoolError, ValueError):
    """The request is malformed, or past a limit."""


class UnstorableError(InvalidError, TypeError):
    """A value is of a type that cannot be stored. The message has its path."""


class ConflictError(BackspoolError):
    """The store is not in the state that the request needs."""


class StaleError(ConflictError):
    """Another writer got there first. Read again."""


class BusyError(BackspoolError):
    """Other writers held the store for too long. Try again."""


class DamagedError(BackspoolError):
    """Stored bytes are missing, or fail their checksum."""


class StorageError(BackspoolError, OSError):
    """The disk is full, the system refused, or the store needs a newer Backspool."""
