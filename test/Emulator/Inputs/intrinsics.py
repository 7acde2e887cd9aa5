"""Rewrites the inline assembly of Triton's kernels as the intrinsics that the emulator has.

Addresses, descriptors and values stay Triton's. The emulator is stricter about order, so this adds
what the PTX ISA asks for: a proxy fence and tcgen05's fences at each barrier, the latter after each
wait too, and that a pair meets at both ends and wherever one of its blocks does.
"""

import re
import subprocess

CALL = re.compile(r'call (void|i32|\{[^}]*\}) asm(?: sideeffect)? "([^"]*)", "([^"]*)"\((.*)\)')
TYPE = re.compile(r"ptr addrspace\(\d\)|\w+")
GLOBAL, SHARED, TENSOR = (f"ptr addrspace({space})" for space in (1, 3, 6))
BEFORE = "call void @llvm.nvvm.tcgen05.fence.before.thread.sync()"
AFTER = "call void @llvm.nvvm.tcgen05.fence.after.thread.sync()"
PROXY = "call void @llvm.nvvm.fence.proxy.async.shared_cta()"
CLUSTER = (
    "call void @llvm.nvvm.barrier.cluster.arrive()\ncall void @llvm.nvvm.barrier.cluster.wait()"
)
PLAIN = {"f16": 0, "f8f6f4": 2}
SCALED = {
    "mxf8f6f4.block_scale.scale_vec::1X": "mxf8f6f4.block_scale",
    "mxf4.block_scale.scale_vec::2X": "mxf4.block_scale",
    "mxf4nvf4.block_scale.scale_vec::4X": "mxf4nvf4.block_scale.block16",
}


def split(text):
    """At the commas outside all brackets."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        parts[-1:] = [parts[-1], ""] if letter == "," and depth == 0 else [parts[-1] + letter]
    return [part.strip() for part in parts if part.strip()]


class Statement:
    """A function that does what one statement does. `%oN` is its operand `$N`."""

    def __init__(self, result, text, outputs, types):
        self.result, self.outputs, self.lines = result, outputs, []
        self.types = dict(enumerate(types, outputs))
        text = re.sub(r"mov.u32 \$\d+, 0x0;|\\0[9A]", "", text)
        self.text = (re.search(r"mbarrier.try_wait[^;]*", text) or re.match(r"[^;]*", text))[0]

    def emit(self, instruction):
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"

    def call(self, name, *operands):
        self.lines.append(f"call void @llvm.nvvm.{name}({', '.join(operands)})")

    def value(self, operand):
        if not operand.startswith("$"):
            return f"i32 {int(operand, 0)}"
        return f"{self.types[int(operand[1:])]} %o{operand[1:]}"

    def pointer(self, operand, type):
        name, _, offset = operand.strip("[] ").partition(" + ")
        start = self.value(name)
        if not start.startswith(type):
            if start.startswith("ptr"):
                start = "i64 " + self.emit(f"ptrtoint {start} to i64")
            start = f"{type} " + self.emit(f"inttoptr {start} to {type}")
        return f"{type} " + self.emit(f"getelementptr i8, {start}, i32 {offset or 0}")

    def pack(self, operand):
        words = split(operand.strip("{}"))
        type, vector = f"<{len(words)} x i32>", "poison"
        for index, word in enumerate(words):
            bits = self.emit(f"bitcast {self.value(word)} to i32")
            vector = self.emit(f"insertelement {type} {vector}, i32 {bits}, i32 {index}")
        return f"{type} {vector}"

    def unpack(self, instruction):
        vector, result = f"<{self.outputs} x i32> {self.emit(instruction)}", "poison"
        for index in range(self.outputs):
            word = self.emit(f"extractelement {vector}, i32 {index}")
            if self.outputs == 1:
                return word
            result = self.emit(f"insertvalue {self.result} {result}, i32 {word}, {index}")
        return result

    def multiply(self, kind, group, sums, a, b, descriptor, *rest):
        first = self.pointer(sums, TENSOR), *map(self.value, (a, b, descriptor, rest[-1]))
        if kind in PLAIN:
            name, more = "", [f"i32 {PLAIN[kind]}"]
        else:
            name, more = "." + SCALED[kind], [self.pointer(scales, TENSOR) for scales in rest[:2]]
        self.call("tcgen05.mma.shared" + name, *first, *more, f"i32 {group}", "i32 0")

    def translate(self, name, operands):
        """Gives the result, if there is one."""
        group = 2 if "cta_group::2" in name else 1
        words = f"<{self.outputs} x i32>"
        match name.split("."), operands:
            case ["tcgen05", "alloc", *_], [place, columns]:
                self.call(
                    f"tcgen05.alloc.shared.cg{group}",
                    self.pointer(place, SHARED),
                    self.value(columns),
                )
            case ["tcgen05", "relinquish_alloc_permit", *_], []:
                self.call(f"tcgen05.relinq.alloc.permit.cg{group}")
            case ["tcgen05", "dealloc", *_], [start, columns]:
                self.call(
                    f"tcgen05.dealloc.cg{group}", self.pointer(start, TENSOR), self.value(columns)
                )
            case ["tcgen05", "st", _, _, shape, count, _], [place, values]:
                self.call(
                    f"tcgen05.st.{shape}.{count}",
                    self.pointer(place, TENSOR),
                    self.pack(values),
                    "i1 false",
                )
            case ["tcgen05", "ld", _, _, shape, count, _], [_, place]:
                start = self.pointer(place, TENSOR)
                return self.unpack(
                    f"call {words} @llvm.nvvm.tcgen05.ld.{shape}.{count}({start}, i1 false)"
                )
            case ["tcgen05", "cp", _, "warpx4", "32x128b"], [place, source]:
                self.call(
                    f"tcgen05.cp.32x128b_warpx4.cg{group}",
                    self.pointer(place, TENSOR),
                    self.value(source),
                )
            case ["tcgen05", "mma", *_], _:
                self.multiply(name.partition("kind::")[2], group, *operands)
            case ["tcgen05", "commit", *_], [barrier, *mask]:
                self.call(
                    f"tcgen05.commit.{'mc.' * len(mask)}shared.cg{group}",
                    self.pointer(barrier, SHARED),
                    *map(self.value, mask),
                )
            case ["mbarrier", "init" | "inval" as what, *_], [barrier, *count]:
                self.call(
                    f"mbarrier.{what}.shared",
                    self.pointer(barrier, SHARED),
                    *map(self.value, count),
                )
            case ["mbarrier", "try_wait", *_], [_, barrier, parity]:
                given = f"{self.pointer(barrier, SHARED)}, {self.value(parity)}, i32 0"
                self.emit(
                    f"call i1 @llvm.nvvm.mbarrier.try.wait.parity.tl.scope.cta.space.cta({given})"
                )
                self.lines.append(AFTER)
            case ["cp", "async", cache, *_], [to, source, size, taken]:
                places = self.pointer(to, SHARED), self.pointer(source, GLOBAL)
                self.call(
                    f"cp.async.{cache}.shared.global.{int(size, 0)}.s", *places, self.value(taken)
                )
            case ["ld", "global", *_], [_, place]:
                return self.unpack(f"load {words}, {self.pointer(place, GLOBAL)}")
            case ["st", "global", *_], [place, values]:
                self.lines.append(f"store {self.pack(values)}, {self.pointer(place, GLOBAL)}")
            case ["fence", "proxy", "async", _], []:
                self.lines.append(PROXY)
            case _:
                raise NotImplementedError(self.text)
        return None

    def define(self, function):
        condition, name, operands = re.match(r"(?:@\$(\d+) )?(\S+) *(.*)", self.text).groups()
        result = self.translate(name, split(operands))
        parameters = ", ".join(f"{type} %o{number}" for number, type in self.types.items())
        head = f"define internal {self.result} {function}({parameters}) alwaysinline {{"
        test = f"br i1 {f'%o{condition}' if condition else 'true'}, label %then, label %end"
        end = f"ret {self.result} {result or ''}"
        if result:
            return "\n".join([head, *self.lines, end, "}\n"])
        return "\n".join([head, test, "then:", *self.lines, "br label %end", "end:", end, "}\n"])


def optimize(module, *options):
    return subprocess.run(
        ["opt", "-S", *options], input=module, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def to_intrinsics(module, offsets, blocks):
    """The module with a `@kernel`, whose operands lie at these offsets of one buffer."""
    helpers = []

    def replace(call):
        result, text, constraints, arguments = call.groups()
        types = [TYPE.match(argument)[0] for argument in split(arguments)]
        helpers.append(
            Statement(result, text, constraints.count("="), types).define(
                f"@statement{len(helpers)}"
            )
        )
        return f"call {result} @statement{len(helpers) - 1}({arguments})"

    module = CALL.sub(replace, optimize(module, "--strip-debug"))
    module = re.sub(r".*(call|declare).*barrier.cluster.wait.aligned.*", "", module)
    module = re.sub(
        r".*call void @llvm.nvvm.barrier.(cta.sync|cluster.arrive).*",
        lambda barrier: "\n".join([PROXY, BEFORE, CLUSTER if blocks > 1 else barrier[0], AFTER]),
        module,
    )
    module = re.sub(r"(call.*)readfirstlane(.i32\([^)]*)", r"\1readlane\2, i32 0", module)
    # LLVM takes scales that are both the constant 0 for none.
    module = re.sub(
        r"(call.*mfma.scale.*)(, i32 0){4}\)", r"\1" + ", i32 0, i32 127" * 2 + ")", module
    )
    module = module.replace("sreg.cluster.ctarank", "sreg.ctaid.x")
    name = re.search(r"define \w+_kernel void (@\w+)", module)[1]
    module = re.sub(
        r"define \w+_kernel (.*?\)) (local_unnamed_addr )?#\d+ \{",
        r"define internal \1 alwaysinline {",
        module,
    )
    starts = [
        f"%p{index} = getelementptr i8, {GLOBAL} %in, i32 {at}" for index, at in enumerate(offsets)
    ]
    pointers = [*(f"%p{index}" for index in range(len(offsets))), "%out", "null", "null"]
    kernel = [
        "define void @kernel(ptr %arguments) {",
        f"%in = load {GLOBAL}, ptr %arguments",
        "%second = getelementptr i64, ptr %arguments, i32 1",
        f"%out = load {GLOBAL}, ptr %second",
        *starts,
        CLUSTER if blocks > 1 else "",
        f"call void {name}({', '.join(f'{GLOBAL} {pointer}' for pointer in pointers)})",
        CLUSTER if blocks > 1 else "",
        "ret void\n}\n",
    ]
    return optimize("\n".join([module, *helpers, *kernel]), "--passes=always-inline")
