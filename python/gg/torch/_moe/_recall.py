"""Finding a function's trace again, without trusting that the function is as it was.

A closure, a global or an attribute may have changed, and a lambda may be new in each call. So the
function runs each time, and its calls follow a tree of those that were seen before.
"""

import itertools
from collections.abc import Callable
from typing import Any

from gg.torch._moe._stand_in import Untraceable, describe_error

# Forgetting a step costs a new trace, not a compile.
MAX_STEPS = 1 << 13


class _Step(dict[tuple[Any, ...], "_Step"]):
    """One call's outcome, or why it cannot be traced. It holds the calls that have followed it."""

    outcome: Any = None
    refusal = ""


class Tree:
    """What the methods of a class have returned. `within` runs them."""

    def __init__(self, kind: type, within: Callable[[Callable[[], Any]], Any]) -> None:
        self.kind, self.within, self.root, self.steps = kind, within, _Step(), itertools.count(1)


class Path:
    """It stands for an object of the tree's class, which it makes only where the tree ends."""

    def __init__(self, tree: Tree, *setting: Any) -> None:
        self._tree, self._setting, self._object = tree, setting, None
        self._step = tree.root.get(setting) or tree.root.setdefault(setting, _Step())
        self._pending: list[tuple[Any, ...]] = []

    def follow(self, *key: Any) -> Any:
        """The outcome of a method, with its arguments. Raises `Untraceable`."""
        self._pending.append(key)
        step = self._step.get(key)
        if step is None:
            step = self._step[key] = self._tree.within(self._catch_up)
            if next(self._tree.steps) % MAX_STEPS == 0:
                self._tree.root.clear()
        if step.refusal:
            raise Untraceable(step.refusal)
        self._step = step
        return step.outcome

    def _catch_up(self) -> _Step:
        step, self._object = _Step(), self._object or self._tree.kind(*self._setting)
        try:
            for method, *arguments in self._pending:
                step.outcome = method(self._object, *arguments)
        except (Untraceable, Exception) as error:
            step.refusal = describe_error(error)
        self._pending.clear()
        return step
