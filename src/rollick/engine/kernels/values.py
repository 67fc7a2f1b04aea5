"""Numbers and SIMD vectors whose arithmetic writes LLVM IR."""

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from rollick.engine.kernels.code import Code

FLOAT, DOUBLE, INT, INT32, BOOL = "float", "double", "i64", "i32", "i1"
Operand: TypeAlias = "Value | float"

_BITS = {FLOAT: 32, DOUBLE: 64, INT: 64, INT32: 32, "i16": 16, "i8": 8, BOOL: 1}


def type_of(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def mangled(kind: str, lanes: int) -> str:
    """A type as the names of intrinsics spell it."""
    return ("" if lanes == 1 else f"v{lanes}") + {FLOAT: "f32", DOUBLE: "f64"}.get(kind, kind)


def literal(number: float, kind: str) -> str:
    if kind not in (FLOAT, DOUBLE):
        return str(int(number))
    if kind == FLOAT:
        (number,) = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex()


class Value:
    """One number, or `lanes` of them. Python numbers and single values stretch to fit the other operand."""

    def __init__(self, code: "Code", name: str, kind: str, lanes: int) -> None:
        self.code, self.name, self.kind, self.lanes = code, name, kind, lanes

    def __str__(self) -> str:
        return f"{type_of(self.kind, self.lanes)} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("A kernel's value is not known until it runs. Use where() or Code.when().")

    @property
    def is_real(self) -> bool:
        return self.kind in (FLOAT, DOUBLE)

    def like(self, other: Operand) -> "Value":
        if isinstance(other, Value):
            return other.stretched(self.lanes)
        return self.code.constant(other, self.kind, self.lanes)

    def stretched(self, lanes: int) -> "Value":
        if self.lanes >= lanes:
            return self
        first = self.code.emit(f"insertelement {type_of(self.kind, lanes)} poison, {self}, i32 0", self.kind, lanes)
        return first.shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: "Value | None" = None) -> "Value":
        """The picked lanes of this vector followed by `other`."""
        if len(picks) == 1:
            return self.code.emit(f"extractelement {self}, i32 {picks[0]}", self.kind, 1)
        order = self.code.numbers(picks)
        return self.code.emit(
            f"shufflevector {self}, {self if other is None else other}, {order}", self.kind, len(picks)
        )

    def to(self, kind: str, signed: bool = True) -> "Value":
        if kind == self.kind:
            return self
        if kind == BOOL:
            return self.differs(0)
        signed, wider = signed and self.kind != BOOL, _BITS[kind] > _BITS[self.kind]
        if kind in (FLOAT, DOUBLE):
            how = ("fpext" if wider else "fptrunc") if self.is_real else ("sitofp" if signed else "uitofp")
        else:
            how = "fptosi" if self.is_real else ("sext" if signed else "zext") if wider else "trunc"
        return self.code.emit(f"{how} {self} to {type_of(kind, self.lanes)}", kind, self.lanes)

    def bits_as(self, kind: str) -> "Value":
        return self.code.emit(f"bitcast {self} to {type_of(kind, self.lanes)}", kind, self.lanes)

    def apply(self, intrinsic: str, *others: Operand) -> "Value":
        name = f"llvm.{intrinsic}.{mangled(self.kind, self.lanes)}"
        return self.code.call(name, [self, *map(self.like, others)], self.kind, self.lanes)

    def _binary(self, real: str, whole: str, other: Operand, kind: str | None = None) -> "Value":
        right = self.like(other)
        left = self.stretched(right.lanes)
        return self.code.emit(f"{real if self.is_real else whole} {left}, {right.name}", kind or self.kind, left.lanes)

    # `contract` lets a product and a sum become one instruction. No other rule of IEEE arithmetic is relaxed.
    def __add__(self, other: Operand) -> "Value":
        return self._binary("fadd contract", "add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._binary("fsub contract", "sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._binary("fmul contract", "mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self._binary("fdiv", "sdiv", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self.like(other) / self

    def __neg__(self) -> "Value":
        return self.code.emit(f"fneg {self}", self.kind, self.lanes) if self.is_real else 0 - self

    def __abs__(self) -> "Value":
        return self.apply("fabs")

    def __and__(self, other: Operand) -> "Value":
        return self._binary("", "and", other)

    def __or__(self, other: Operand) -> "Value":
        return self._binary("", "or", other)

    def __xor__(self, other: Operand) -> "Value":
        return self._binary("", "xor", other)

    def __invert__(self) -> "Value":
        return self ^ -1

    def __lshift__(self, other: Operand) -> "Value":
        return self._binary("", "shl", other)

    def __rshift__(self, other: Operand) -> "Value":
        """Shifts in zeros."""
        return self._binary("", "lshr", other)

    def __lt__(self, other: Operand) -> "Value":
        return self._binary("fcmp olt", "icmp slt", other, BOOL)

    def __le__(self, other: Operand) -> "Value":
        return self._binary("fcmp ole", "icmp sle", other, BOOL)

    def __gt__(self, other: Operand) -> "Value":
        return self._binary("fcmp ogt", "icmp sgt", other, BOOL)

    def __ge__(self, other: Operand) -> "Value":
        return self._binary("fcmp oge", "icmp sge", other, BOOL)

    def equals(self, other: Operand) -> "Value":
        return self._binary("fcmp oeq", "icmp eq", other, BOOL)

    def differs(self, other: Operand) -> "Value":
        return self._binary("fcmp une", "icmp ne", other, BOOL)


def where(condition: Value, yes: Operand, no: Operand) -> Value:
    given = [each for each in (yes, no) if isinstance(each, Value)]
    lanes = max(each.lanes for each in (condition, *given))
    model = Value(condition.code, "", given[0].kind if given else FLOAT, lanes)
    return condition.code.emit(f"select {condition}, {model.like(yes)}, {model.like(no)}", model.kind, lanes)
