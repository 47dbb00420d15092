"""What a test of another project is."""

import fnmatch
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    name: str
    ranks: int
    command: list[str]
    success: str  # a regular expression that its output must contain
    mca: dict[str, str] = field(default_factory=dict)


def matches(name: str, patterns: str) -> bool:
    """`patterns` are shell patterns, between spaces."""
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split())
