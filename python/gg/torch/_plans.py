"""Eager calls are planned once for their tensors' sizes and strides, and then only looked up."""

import os
from collections.abc import Hashable
from typing import Any, TypeVar

Key = tuple[Any, ...]
Plan = TypeVar("Plan")

# Each key holds GG_TARGET and GG_EMULATE, read from what os.environ wraps. Asking os.environ for a
# name that is not set takes a microsecond.
environment: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]


class Plans(dict[Hashable, Plan]):
    """Row counts make keys without end. Forgetting a plan costs a new one, not a compile."""

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def keep(self, key: Hashable, plan: Plan) -> Plan:
        if len(self) >= self.limit:
            self.clear()
        self[key] = plan
        return plan
