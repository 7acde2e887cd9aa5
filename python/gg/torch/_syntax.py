"""The text that all of the package's functions of IR share."""

import json
from collections.abc import Mapping

# Pinned entries of a matmul's `config`.
Config = tuple[tuple[str, int | str], ...]


def function_text(
    name: str, arguments: Mapping[str, str], body: str, results: Mapping[str, str]
) -> str:
    """`arguments` and `results` give the type of each value, by its name."""
    signature = ", ".join(f"%{value}: {type}" for value, type in arguments.items())
    values, types = ", ".join(f"%{value}" for value in results), ", ".join(results.values())
    return (
        f"func.func @gg_{name}({signature}) -> ({types}) {{\n"
        f"{body}"
        f"  return {values} : {types}\n"
        "}\n"
    )


def matmul_attributes(expected_rows: int, config: Config) -> str:
    entries = ", ".join(f"{key} = {json.dumps(value)}" for key, value in config)
    pinned = f", config = {{{entries}}}" if config else ""
    return f"{{expected_rows = {expected_rows}{pinned}}}"
