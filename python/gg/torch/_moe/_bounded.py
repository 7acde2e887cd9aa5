"""A dictionary that cannot grow without end."""

from collections.abc import Hashable
from typing import TypeVar

T = TypeVar("T")


class Bounded(dict[Hashable, T]):
    def __init__(self, limit: int) -> None:
        self.limit = limit

    def keep(self, key: Hashable, value: T) -> T:
        if len(self) >= self.limit:
            self.clear()
        self[key] = value
        return value
