"""The matmul kernels of an expert block, on rows that are sorted by expert.

    up          h = gather(x) @ w_up + bias_up, stored only for a backward pass; a = activation(h)
    down        y = a @ w_down + bias_down
    dh          p = gather(dout) @ w_down^T; from it and h: dh, weight * a, and sums of p * a
    dweights    <gather(dout), bias_down>, which the sums of p * a lack
    dw_down     (weight * a)^T @ gather(dout)
    dbias_down  weight^T @ gather(dout)
    dw_up       gather(x)^T @ dh
    dbias_up    ones^T @ dh
    dx          dh @ w_up^T

Where many rows meet wide weights, `gather(x)` or `gather(dout)` is a copy that is made beforehand.
Each kernel takes the offsets, and then its tensors in the order in which they are named here.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from gg.torch._formats import ceil_div
from gg.torch._layout import VECTOR_BYTES, is_column_major
from gg.torch._moe._block import Block, Needs
from gg.torch._moe._product import ROWS, Product, matrix_buffer
from gg.torch._moe._scalar import Activation, Graph, Scalar
from gg.torch._operand import Operand
from gg.torch._syntax import Config, matmul_attributes

SUMMED_COLUMNS = 8
# A gather is repeated for each tile of columns, and cannot be shared between blocks. Past so many
# rows of an expert and columns of its weights, one sorted copy costs less. dout's serves twice.
MANY_ROWS = 128
WIDE = {"x": 2048, "dout": 512}

# Pinned entries of `config`, by the kernel's name.
Configs = tuple[tuple[str, Config], ...]


def write_kernels(
    block: Block, needs: Needs, expected_rows: int, configs: Configs = ()
) -> Mapping[str, Product]:
    writer = _Writer(block, expected_rows, configs)
    writer.up(any(needs))
    writer.down()
    if needs.dh_kernel:
        writer.dh(needs.dh, needs.w_down, needs.weights)
    if needs.weights and block.bias_down is not None:
        writer.dweights(block.bias_down)
    if needs.w_down:
        writer.dw("dw_down", writer.inner, is_column_major(block.w_down))
    if needs.bias_down and block.bias_down is not None:
        writer.dbias("dbias_down", block.bias_down)
    if needs.w_up:
        writer.dw("dw_up", writer.columns, not is_column_major(block.w_up))
    if needs.bias_up and block.bias_up is not None:
        writer.dbias("dbias_up", block.bias_up)
    if needs.x:
        writer.dx()
    return writer.kernels


def sorted_first(block: Block, expected_rows: int) -> frozenset[str]:
    """Which of "x" and "dout" the kernels take as a sorted copy. It changes no result."""
    groups, inner, hidden = block.down.shape
    # Rows that end within a vector take another instruction when they are gathered.
    if expected_rows < MANY_ROWS * groups or hidden * block.x.itemsize % VECTOR_BYTES:
        return frozenset()
    columns = {"x": block.up.shape[2], "dout": inner}
    return frozenset(name for name, most in WIDE.items() if columns[name] > most)


def as_columns(bias: Tensor, dtype: torch.dtype) -> Tensor:
    """Each expert's bias as a matrix of one column."""
    return bias.to(dtype).unsqueeze(1).mT


class _Writer:
    def __init__(self, block: Block, expected_rows: int, configs: Configs) -> None:
        self.block, self.expected_rows, self.configs = block, expected_rows, dict(configs)
        self.dtype, self.activation = block.x.dtype, Activation.decode(block.activation)
        self.groups, self.inner, self.hidden = block.down.shape
        self.columns = self.activation.arity * self.inner
        self.sorted = sorted_first(block, expected_rows)
        self.kernels: dict[str, Product] = {}

    def _begin(self, name: str) -> Product:
        attributes = matmul_attributes(self.expected_rows, self.configs.get(name, ()))
        kernel = self.kernels[name] = Product(name, self.groups, attributes)
        return kernel

    def _tokens(self, kernel: Product, transposed: bool = False) -> Operand:
        source = "x" if kernel.name in ("up", "dw_up") else "dout"
        take = kernel.rows if source in self.sorted else kernel.gathered
        return take("input", self.dtype, self.hidden, transposed)

    def _numbers(
        self, kernel: Product, graph: Graph, first: int
    ) -> tuple[list[tuple[str, Operand]], list[Scalar]]:
        """The activation's run-time numbers. Each comes as a vector that repeats it."""
        every = range(self.activation.numbers)
        inputs = [("row", kernel.row_vector(f"number{n}", torch.float32)) for n in every]
        return inputs, [graph.input(first + n) for n in every]

    def up(self, keep: bool) -> None:
        kernel, part, graph = self._begin("up"), self.activation.part, Graph()
        lhs, rhs = self._tokens(kernel), kernel.weights("w", self.block.up, self.dtype)
        product = matrix_buffer("product", torch.float32, ROWS, self.columns)
        kernel.matmul(lhs, rhs, product, self.block.bias_up)

        h = [graph.input(number) for number in range(self.activation.arity)]
        inputs, numbers = self._numbers(kernel, graph, len(h))
        values = self.activation(*h, graph.of(0), *numbers)[:1]
        results = [("element", matrix_buffer("a", self.dtype, ROWS, self.inner))]
        if keep:
            values += h
            results.append((part, matrix_buffer("h", self.dtype, ROWS, self.columns)))
        kernel.epilogue(part, inputs, results, graph.region(len(h + numbers), values))

    def down(self) -> None:
        kernel = self._begin("down")
        lhs = kernel.rows("a", self.dtype, self.inner)
        rhs = kernel.weights("w", self.block.down, self.dtype)
        y = matrix_buffer("y", self.dtype, ROWS, self.hidden)
        kernel.matmul(lhs, rhs, y, self.block.bias_down)

    def dh(self, *wanted: bool) -> None:
        """It yields those that are wanted of dh, weight * a, and the sums."""
        kernel, part, graph = self._begin("dh"), self.activation.part, Graph()
        lhs, rhs = self._tokens(kernel), kernel.weights("w", self.block.down.mT, self.dtype)
        kernel.matmul(lhs, rhs, matrix_buffer("p", torch.float32, ROWS, self.inner))
        inputs = [
            (part, kernel.rows("h", self.dtype, self.columns)),
            ("row", kernel.row_vector("weights", torch.float32)),
        ]

        p, *h, weight = (graph.input(number) for number in range(self.activation.arity + 2))
        more, numbers = self._numbers(kernel, graph, len(h) + 2)
        a, *dh = self.activation(*h, p * weight, *numbers)
        sums = ceil_div(self.inner, SUMMED_COLUMNS)
        offered = [
            (part, matrix_buffer("dh", self.dtype, ROWS, self.columns), dh),
            ("element", matrix_buffer("weighted", self.dtype, ROWS, self.inner), [weight * a]),
            ("sums", matrix_buffer("sums", torch.float32, ROWS, sums), [p * a]),
        ]
        chosen = [each for each, is_wanted in zip(offered, wanted, strict=True) if is_wanted]
        region = graph.region(
            len(h + numbers) + 2, [one for *_, values in chosen for one in values]
        )
        kernel.epilogue("element", inputs + more, [each[:2] for each in chosen], region)

    def dweights(self, bias: Tensor) -> None:
        kernel = self._begin("dweights")
        lhs = self._tokens(kernel)
        rhs = kernel.weights("w", as_columns(bias, self.dtype), self.dtype)
        kernel.matmul(lhs, rhs, matrix_buffer("sums", torch.float32, ROWS, 1))

    def dw(self, name: str, columns: int, tokens_first: bool) -> None:
        """The product of the tokens with sorted rows of so many columns, over each group's rows."""
        kernel = self._begin(name)
        tokens = self._tokens(kernel, transposed=tokens_first)
        rows = kernel.rows("rows", self.dtype, columns, transposed=not tokens_first)
        lhs, rhs = (tokens, rows) if tokens_first else (rows, tokens)
        shape = (self.hidden, columns) if tokens_first else (columns, self.hidden)
        kernel.matmul(lhs, rhs, matrix_buffer("dw", self.dtype, self.groups, *shape))

    def dbias(self, name: str, bias: Tensor) -> None:
        kernel, columns = self._begin(name), bias.shape[1]
        lhs = kernel.rows("factors", self.dtype, 1, transposed=True)
        rhs = kernel.rows("dh", self.dtype, columns) if name == "dbias_up" else self._tokens(kernel)
        kernel.matmul(lhs, rhs, matrix_buffer("dbias", bias.dtype, self.groups, 1, columns))

    def dx(self) -> None:
        kernel = self._begin("dx")
        lhs = kernel.rows("dh", self.dtype, self.columns)
        rhs = kernel.weights("w", self.block.up.mT, self.dtype)
        kernel.matmul(lhs, rhs, matrix_buffer("dx", self.dtype, ROWS, self.hidden))
