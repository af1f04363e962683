"""The exceptions that this package raises. Each message says what to do."""


class LoopyardError(Exception):
    """The base of them all."""


class InputError(LoopyardError, ValueError):
    """A sweep, a task or an argument is wrong. Nothing was run."""


class NotFoundError(InputError, LookupError):
    """There is no such sweep, trial or round, or the filters leave no trial."""


class PhaseError(InputError):
    """The sweep's phase does not allow the request."""


class AccessError(LoopyardError):
    """The server does not know the token, or the token's role may not make the request."""


class UnavailableError(LoopyardError, ConnectionError):
    """The server cannot be reached, or its certificate is not trusted."""


class WaitTimeoutError(LoopyardError, TimeoutError):
    """A wait reached its timeout. The sweep goes on."""
