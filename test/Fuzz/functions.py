"""Random functions that are sound: one matmul, and the ops that fuse into it."""

FEATURES = ["dequantize", "gather", "epilogue", "scatter", "separate", "quantize"]
FORMS = [
    ("MK", "GKN", "MN", "M"),
    ("MK", "GKN", "MN", "M"),
    ("MK", "KN", "GMN", "K"),
    ("GMK", "KN", "MN", "N"),
    ("GMK", "GKN", "GMN", ""),
]
FLOATS = ["bf16", "f16", "f32"]
FP4, FP8, FNUZ, E8M0 = "f4E2M1FN", "f8E4M3FN", "f8E4M3FNUZ", "f8E8M0FNU"
I4 = "i4"
BYTES = {I4: 1, "bf16": 2, "f16": 2, "f32": 4, FP4: 1, FP8: 1, FNUZ: 1, E8M0: 1}
SIDES = [0, 1, 16, 32, 64, 128]
# The data, the scale, and the block's sides along the rows and along K.
FORMATS = [
    (FP8, "f32", 1, 0),
    (I4, "bf16", 1, 32),
    (I4, "f16", 1, 128),
    (I4, "f32", 1, 64),
    (FP8, "bf16", 128, 128),
    (FP8, E8M0, 128, 128),
    (FP8, "f32", 1, 128),
    (FP8, "f32", 128, 128),
    (FNUZ, "f32", 1, 128),
    (FP8, E8M0, 1, 32),
    (FP4, E8M0, 1, 32),
    (FP4, FP8, 1, 16),
]
BLOCKED = [(FP8, "f32", 1, 128), (FP8, "f32", 128, 128)]
# What models ask for takes the fastest paths, which chance alone would seldom reach. Each use has
# the features that it needs, and pairs of formats for the operands.
USES = [
    (
        {"dequantize"},
        [(BLOCKED[0], format) for format in BLOCKED] + [FORMATS[:1] * 2, BLOCKED[::-1]],
    ),
    ({"dequantize"}, [(BLOCKED[0], BLOCKED[1])]),
    ({"dequantize"}, [(None, format) for format in FORMATS]),
    ({"dequantize"}, [(None, format) for format in FORMATS[-2:]]),
    ({"dequantize"}, [pair for format in FORMATS for pair in [(format, format), (format, None)]]),
    ({"dequantize"}, [(BLOCKED[0], FORMATS[-2])]),
    ({"gather"}, [(None, None)]),
    (
        {"gather", "dequantize"},
        [BLOCKED, (BLOCKED[0], FORMATS[-2]), FORMATS[:1] * 2, *((one, None) for one in FORMATS)],
    ),
    ({"gather", "epilogue", "dequantize"}, [(None, format) for format in FORMATS[-2:]]),
    ({"gather", "epilogue"}, [(None, None)]),
    ({"dequantize", "epilogue"}, [(None, None), BLOCKED]),
]
PAIRS = ["concatenated", "interleaved"]
# Each makes %R of %A and %B, and is finite where they are moderate.
STEPS = [
    "%R = arith.addf %A, %B : f32",
    "%R = arith.subf %A, %B : f32",
    "%R = arith.mulf %A, %B : f32",
    "%R = arith.maximumf %A, %B : f32",
    "%R = arith.minnumf %A, %B : f32",
    "%R = math.tanh %A : f32",
    "%R = math.erf %A : f32",
    "%R = math.fma %A, %B, %one : f32",
    "%Rn = arith.negf %A : f32; %Re = math.exp %Rn : f32; %Rd = arith.addf %Re, %one : f32;"
    "%R = arith.divf %B, %Rd : f32",
    "%Ra = math.absf %A : f32; %Rs = arith.addf %Ra, %one : f32; %R = math.log %Rs : f32",
    "%Ra = math.absf %A : f32; %Rs = arith.addf %Ra, %one : f32; %R = math.rsqrt %Rs : f32",
    "%Rc = arith.cmpf ogt, %A, %one : f32; %R = arith.select %Rc, %A, %B : f32",
    "%Rc = arith.cmpf olt, %A, %one : f32; %R = arith.uitofp %Rc : i1 to f32",
    "%Ri = arith.fptosi %A : f32 to i32; %Rj = arith.fptosi %B : f32 to i32;"
    "%Rm = arith.maxsi %Ri, %Rj : i32; %R = arith.sitofp %Rm : i32 to f32",
    "%Rw = arith.extf %A : f32 to f64; %Rp = arith.addf %Rw, %Rw : f64;"
    "%R = arith.truncf %Rp : f64 to f32",
    "%Rh = arith.truncf %A : f32 to bf16; %R = arith.extf %Rh : bf16 to f32",
    "%Rh = arith.truncf %A : f32 to f16; %Rn = arith.negf %Rh : f16;"
    "%R = arith.extf %Rn : f16 to f32",
]


def count_blocks(size, block):
    """A dynamic size is None."""
    if block == 0:
        return 1
    return None if size is None else -(-size // block)


def count_values(parts):
    return sum(2 if part in PAIRS else 1 for part in parts)


class Function:
    def __init__(self, rng, extents, features):
        self.rng = rng
        uses = [use for use in USES if use[0] <= set(features)]
        self.typical = bool(uses) and self.chance(0.65)
        needed, pairs = rng.choice(uses) if self.typical else (set(), [None])
        self.formats = rng.choice(pairs)
        self.features = needed | {name for name in features if self.chance(0.2 if needed else 0.5)}
        forms = FORMS[:3] + FORMS[2:4] if "gather" in needed else FORMS
        if "epilogue" in needed:
            forms = FORMS[:2] * 2 + FORMS[-1:]
        self.lhs, self.rhs, self.out, self.ragged = rng.choice(forms)
        if self.typical:
            extents = [extent for extent in extents if extent % 8 == 0 and extent] * 4 + extents
        self.sizes = {dim: rng.choice(extents) for dim in "MNK"}
        self.sizes["G"] = rng.choice([1, 2, 3, 5, 33])
        self.dynamic = {dim for dim in "GMNK" if self.chance(0.6 if dim == self.ragged else 0.1)}
        self.element = rng.choice(["bf16"] * 5 + ["f16"] if self.typical else FLOATS)
        self.types, self.arguments, self.lines = {}, [], []
        self.multiple = 1

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self, dims):
        return [None if dim in self.dynamic else self.sizes[dim] for dim in dims]

    def layout(self, element, order=None):
        order = order or self.rng.choice(["row_major", "column_major"])
        align = max(self.rng.choice([1, 2, 4, 8, *[16] * 5]), BYTES[element])
        align = 16 if self.typical else align
        if order == "row_major" and align == 16 and self.chance(0.8):
            return ""
        return f"#grouped_mm.layout<{order}, align = {align}>"

    @staticmethod
    def tensor(shape, element, encoding=""):
        sizes = "".join("?x" if size is None else f"{size}x" for size in shape)
        return f"tensor<{sizes}{element}{encoding and ', '}{encoding}>"

    def argument(self, name, *description):
        self.arguments.append(name)
        self.types[name] = self.tensor(*description)
        return self.types[name]

    def clause(self, name, *description):
        return f" {name} %{name} : {self.argument(name, *description)}"

    def make_even(self, dim):
        self.sizes[dim] += self.sizes[dim] % 2

    def plan_operands(self):
        """For each operand its order, and its format or None. They may change the sizes."""
        rng, plans = self.rng, []
        narrow = rng.choice([[1], [1], [0], [0, 1], [0, 1]]) * ("dequantize" in self.features)
        format = rng.choice(FORMATS)
        for side, dims in enumerate([self.lhs, self.rhs]):
            usual = ["row_major", "column_major"][side]
            order = usual if self.chance(0.2) else rng.choice(["row_major", "column_major"])
            if self.typical:
                format = self.formats[side]
                narrow = [side] if format else []
                if self.ragged == "K" and not format:
                    order = ["column_major", "row_major"][side]
                elif len(dims) == 2 or self.chance(0.9 if format else 0.5):
                    order = usual
            elif self.chance(0.3):
                format = rng.choice(FORMATS)
            elif self.chance(0.35):
                scale = rng.choice([*FLOATS, E8M0, FP8, FNUZ])
                format = (rng.choice([FP4, FP8, FNUZ]), scale, *rng.choices(SIDES, k=2))
            if side in narrow and format[0] in (FP4, I4):
                self.make_even(dims[-1 if order == "row_major" else -2])
            plans.append((order, format if side in narrow else None))
        return plans

    def dequantize(self, name, dims, order, format):
        """Rows that are contiguous and have scales of their own may be gathered after it."""
        data, scale, *block = format
        # The input gradient contracts the other dimension than the one that blocks run along.
        if (name == "b") != (not self.typical and self.chance(0.25)):
            block.reverse()
        along_k = block[dims[-2:].index("K")]
        shape, dim = self.shape(dims), ["row_major", "column_major"].index(order)
        gathers = (
            "gather" in self.features
            and len(dims) == 2
            and (dims[dim], block[dim]) == (self.ragged, 1)
            and dims[1 - dim] not in self.dynamic
        )
        if gathers:
            shape[dim] = self.rng.choice([None, None, 0, 1, 50])
        elif self.ragged == "K":
            self.multiple = max(self.multiple, along_k)
        blocks = [count_blocks(size, side) for size, side in zip(shape[-2:], block, strict=True)]
        swizzled = min(block) == 1 and max(block) > 1 and self.chance(0.3)
        if swizzled:
            rows, columns = blocks if block[0] == 1 else reversed(blocks)
            blocks = [count_blocks(rows, 128), count_blocks(columns, 4), 512]
        per_group = self.ragged == "K" and along_k == 0 and self.chance(0.5)
        groups = self.shape("G") if per_group else shape[:-2]
        encoding = self.layout(scale, "row_major" if swizzled else None) * self.chance(0.6)
        stored = self.argument(f"{name}_data", shape, data, self.layout(data, order))
        scales = self.argument(f"{name}_scale", groups + blocks, scale, encoding)
        factor, factors = "", [[1]] if gathers else [[1], self.shape("G")]
        if data == I4 and not swizzled and self.chance(0.4):
            type = self.argument(f"{name}_zero", groups + blocks, "i8")
            factor = f" zero %{name}_zero : {type}"
        elif self.chance(0.3):
            type = self.argument(f"{name}_factor", self.rng.choice(factors), "f32")
            factor = f" factor %{name}_factor : {type}"
        made = f"{name}_source" if gathers else name
        self.types[made] = self.tensor(shape, self.element)
        self.lines.append(
            f"%{made} = grouped_mm.dequantize %{name}_data, %{name}_scale block {block}"
            f"{' swizzled' * swizzled}{factor} : {stored}, {scales} -> {self.types[made]}"
        )
        if gathers:
            self.gather(name, dims)

    def gather(self, name, dims):
        dim = dims.index(self.ragged)
        shape = self.shape(dims)
        self.types[name] = self.tensor(shape, self.element)
        rows = self.argument(f"{name}_rows", [shape[dim]], "i32")
        if f"{name}_source" not in self.types:
            shape[dim] = self.rng.choice([None, None, 0, 1, 50])
            layout = self.layout(self.element, ["row_major", "column_major"][dim])
            self.argument(f"{name}_source", shape, self.element, layout)
        source = self.types[f"{name}_source"]
        self.lines.append(
            f"%{name} = grouped_mm.gather %{name}_source[%{name}_rows] dim {dim}"
            f" : {source}, {rows} -> {self.types[name]}"
        )

    def operand(self, name, dims, order, format):
        if format:
            self.dequantize(name, dims, order, format)
        elif "gather" in self.features and len(dims) == 2 and self.chance(0.8):
            self.gather(name, dims)
        else:
            self.argument(name, self.shape(dims), self.element, self.layout(self.element, order))

    def divider(self):
        rng, integer = self.rng, self.rng.choice(["i32", "i64"])
        if not self.ragged:
            return self.clause("counts", self.shape("G"), integer) if self.chance(0.7) else ""
        extent, groups = self.sizes[self.ragged], self.sizes["G"]
        ends = [rng.randint(0, extent) // self.multiple * self.multiple for _ in range(groups - 1)]
        ends = [*sorted(ends), extent]
        constant = f"tensor<{groups}x{integer}>"
        match rng.randrange(4):
            case 0:
                clause = f" offsets {ends}"
            case 1:
                self.lines.append(f"%ends = arith.constant dense<{ends}> : {constant}")
                clause = f" offsets %ends : {constant}"
            case _:
                clause = self.clause("offsets", self.shape("G"), integer)
        return clause + rng.choice(["", " tail zero"])

    def matmul(self, stored):
        """`stored` says that the product itself goes to memory."""
        rng, clauses = self.rng, self.divider()
        element = rng.choice([self.element if stored else "f32"] * 2 + FLOATS)
        encoding = self.layout(element) * stored
        if stored and "separate" in self.features and len(self.out) == 3:
            layout = encoding.removeprefix("#grouped_mm.layout") or "<row_major>"
            encoding = f"#grouped_mm.separate<{layout}>"
        result = (self.shape(self.out), element, encoding)
        for name, *description in [
            ("alpha", self.shape("G"), "f32"),
            ("bias", self.shape("GM" if self.ragged == "N" else "GN"), rng.choice(FLOATS)),
            *[("accumulate", *result)] * stored,
        ]:
            if self.chance(0.12 if self.typical else 0.25):
                clauses += self.clause(name, *description)
        if self.chance(0.5):
            # gg-run takes it for the ragged extent, along which FP4 may be packed.
            clauses += f" {{expected_rows = {rng.choice([0, 2, 10, 40, 150, 700])}}}"
        self.types["y"] = self.tensor(*result)
        self.lines.append(
            f"%y = grouped_mm.matmul %a, %b{clauses}\n"
            f"      : {self.types['a']}, {self.types['b']} -> {self.types['y']}"
        )
        return element

    def region(self, inputs, results):
        values = [f"%v{number}" for number in range(inputs)]
        lines = [f"^bb0({', '.join(f'{value}: f32' for value in values)}):"]
        lines.append("%one = arith.constant 1.0 : f32")
        for number in range(self.rng.randrange(5)):
            step = self.rng.choice(STEPS).replace("%R", f"%t{number}")
            step = step.replace("%A", values[-1]).replace("%B", self.rng.choice(values))
            lines += map(str.strip, step.split(";"))
            values.append(f"%t{number}")
        yielded = [values[-1], values[0], *self.rng.choices(values, k=results)][:results]
        return "\n    ".join([*lines, f"grouped_mm.yield {', '.join(yielded)}"])

    def epilogue(self, product_part, mixes):
        """Its results, each as a name, a part, a number of columns and an element type."""
        rng, (*front, width) = self.rng, self.shape(self.out)
        width = width // 2 if product_part in PAIRS else width
        columns = {"element": width, "sums": count_blocks(width, 8)}
        columns |= dict.fromkeys(PAIRS, width and 2 * width)
        whole = ["element", *PAIRS * mixes]
        inputs = rng.choices([*whole, "row", "column"], k=rng.randrange(4))
        names = ["y"]
        for number, part in enumerate(inputs, 1):
            element = rng.choice(FLOATS)
            if part in whole:
                description = [*front, columns[part]], element, self.layout(element)
            else:
                line = front[-1] if part == "row" else width
                description = [*self.shape("G") * self.chance(0.5), line], element
            names.append(f"input{number}")
            self.argument(names[-1], *description)
        parts = rng.choices(["element", *whole, *["sums"] * mixes], k=rng.choice([1, 1, 2, 3]))
        results = [
            (f"z{number}", part, columns[part], rng.choice(FLOATS))
            for number, part in enumerate(parts)
        ]
        for name, _, count, element in results:
            layout = self.layout(element, "row_major" if self.chance(0.6) else None)
            self.types[name] = self.tensor([*front, count], element, layout)
        made, inputs = [result[0] for result in results], [product_part, *inputs]
        self.lines.append(
            f"{self.values(made)} = grouped_mm.epilogue ({self.values(names)})"
            f" as [{', '.join(inputs)}] to [{', '.join(parts)}]"
            f" : ({self.types_of(names)}) -> ({self.types_of(made)}) {{\n"
            f"  {self.region(count_values(inputs), count_values(parts))}\n  }}"
        )
        return results

    def scatter(self, name, columns, element):
        shape = [self.rng.choice([None, None, 0, 50]), columns]
        into = self.argument(f"{name}_into", shape, element, self.layout(element, "row_major"))
        rows = self.argument(f"{name}_rows", self.shape("M"), "i32")
        self.types[f"{name}_out"] = into
        self.lines.append(
            f"%{name}_out = grouped_mm.scatter %{name} into %{name}_into[%{name}_rows]"
            f" : {self.types[name]}, {rows} -> {into}"
        )
        return f"{name}_out"

    def quantize(self, name, columns, block):
        rng, front = self.rng, self.shape(self.out)[:-1]
        code, scale = rng.choice([FP4, FP8, FP8, FNUZ]), rng.choice(["f32", E8M0, FP8])
        made = [f"{name}_codes", f"{name}_scales"]
        self.types[made[0]] = self.tensor([*front, columns], code, self.layout(code, "row_major"))
        encoding = self.layout(scale) * self.chance(0.5)
        self.types[made[1]] = self.tensor([*front, columns // block], scale, encoding)
        self.lines.append(
            f"{self.values(made)} = grouped_mm.quantize %{name} block [1, {block}]"
            f" : {self.types[name]} -> {self.types_of(made)}"
        )
        return made + [name] * self.chance(0.3)

    @staticmethod
    def values(names):
        return ", ".join(f"%{name}" for name in names)

    def types_of(self, names):
        return ", ".join(self.types[name] for name in names)

    def write(self):
        has_epilogue = "epilogue" in self.features
        scatters = "scatter" in self.features and self.ragged == "M"
        mixes = has_epilogue and self.ragged in ("M", "") and self.chance(0.8)
        product_part = self.rng.choice(["element", *PAIRS * mixes])
        if mixes:
            self.dynamic.discard("N")
        if product_part in PAIRS:
            self.make_even("N")
        block = 0
        if "quantize" in self.features and self.ragged in ("M", "") and not scatters:
            paired = count_values([product_part])
            block = self.rng.choice([16, 32, 64, 128 // paired])
            self.dynamic.discard("N")
            self.sizes["N"] = max(1, self.sizes["N"] // (block * paired)) * block * paired
        for name, dims, plan in zip("ab", [self.lhs, self.rhs], self.plan_operands(), strict=True):
            self.operand(name, dims, *plan)
        element = self.matmul(stored=not (has_epilogue or scatters or block))
        results = [("y", "element", self.shape("N")[0], element)]
        if has_epilogue:
            results = self.epilogue(product_part, mixes)
        returned = [
            self.scatter(name, columns, element)
            if scatters and part != "sums" and self.chance(0.7)
            else name
            for name, part, columns, element in results
        ]
        name, part, columns, _ = results[0]
        if block and part == "element" and "column_major" not in self.types[name]:
            returned[:1] = self.quantize(name, columns, block)
        if self.chance(0.1):
            self.argument("unused", [4], "f32")
        self.rng.shuffle(self.arguments)
        self.rng.shuffle(returned)
        listed = ", ".join(f"%{name}: {self.types[name]}" for name in self.arguments)
        self.lines.append(f"return {self.values(returned)} : {self.types_of(returned)}")
        body = "".join(f"  {line}\n" for line in self.lines)
        return f"func.func @f({listed}) -> ({self.types_of(returned)}) {{\n{body}}}\n"
