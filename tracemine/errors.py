"""The errors that people see. Each says what happened and what to do next, free of keys and trace text.

TracemineError
├── InputError       exit 2: bad usage or input
└── UnfinishedError  exit 3: could not tell or finish
"""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    UNFINISHED = 3
    INTERRUPTED = 130


class TracemineError(Exception):
    exit_code = Exit.UNFINISHED


class InputError(TracemineError):
    exit_code = Exit.BAD_INPUT


class UnfinishedError(TracemineError):
    exit_code = Exit.UNFINISHED
