"""Every error of ours derives from `VawsError`."""


class VawsError(Exception):
    """The root of all errors that vaws-spark raises."""


class ConfigurationError(VawsError):
    """A `spark.vaws.*` setting or an argument is unknown or has a bad value."""


class ClusterError(VawsError):
    """The session cannot run verified jobs, or a local cluster cannot start."""


class TooFewDomainsError(ClusterError):
    """Too few failure domains are left to replicate a partition or settle a dispute."""


class UnverifiableInputError(VawsError):
    """An RDD or a DataFrame rests on something that both replicas would have to take on trust."""


class UnsupportedOperationError(VawsError):
    """The operation has no verified form."""


class NondeterministicJobError(VawsError):
    """Honest executions of the job disagree, so there is no right answer to verify."""


class SourceChangedError(VawsError):
    """An input changed, or was lost, after results had been computed from it."""


class SupersededError(SourceChangedError):
    """A stage was built on an answer that has since changed. A query catches this, and replans."""


class WriteError(VawsError):
    """The rows or the options of a write do not fit its destination. Nothing was changed."""


class LogError(VawsError):
    """A log file cannot be read, or could be read in two ways."""


class SketchError(VawsError):
    """A sketch was given keys that it cannot take, or bytes that do not hold one."""


class QueryError(VawsError):
    """A query across sites is not valid, or failed on its data."""


class PolicyError(VawsError):
    """Data would go where its owner forbids."""


class TokenError(VawsError):
    """A site did not accept a token."""


class SiteError(VawsError):
    """A site could not start, or could not do what it was asked."""


class SiteDownError(SiteError):
    """A site cannot be reached."""

    def __init__(self, message: str, site: str | None = None) -> None:
        super().__init__(message)
        self.site = site


class UnverifiedOutputError(VawsError):
    """No executor wrote a file that read back as what was computed."""
