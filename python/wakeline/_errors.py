"""The package's own exceptions."""


class RecordingError(RuntimeError):
    """The recording cannot be read, or does not have what was asked for."""


class CounterError(RuntimeError):
    """`status` is an `enum wakeline_status`. `vendor_code` is 0 unless a vendor's call failed."""

    def __init__(self, message: str, status: int = 0, vendor_code: int = 0) -> None:
        super().__init__(message)
        self.status, self.vendor_code = status, vendor_code
