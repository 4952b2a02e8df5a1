"""Exit statuses. An interrupted command ends with 128 plus the signal's number."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    FAILED = 1  # a case, or a chosen device
    USAGE = 2
    SLOWER = 3


def failed_if(condition: object) -> Status:
    return Status.FAILED if condition else Status.OK
