"""What kernels can call besides each other: single instructions and the C library."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from deductdb.execution.native.jit.memory import Pointer

T = TypeVar("T")
P = TypeVar("P", bound=Pointer)

POSIX = sys.platform != "win32"
LINUX = sys.platform == "linux"

C_DECLARATIONS = """
declare i64 @calloc(i64, i64)
declare i64 @realloc(i64, i64)
declare void @free(i64)
declare i64 @memcpy(i64, i64, i64)
declare i64 @memset(i64, i32, i64)
declare i32 @memcmp(i64, i64, i64)
declare i32 @madvise(i64, i64, i32)
declare i32 @usleep(i32)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, i64)
"""


@dataclass(frozen=True, slots=True)
class Intrinsic:
    """IR to be pasted in: `{0}`... are the arguments, `{r}` is the result and starts new names."""

    result: Any
    template: str

    def __call__(self, *arguments: object) -> Any:
        raise TypeError("only kernels can call an intrinsic")


def _giving(result: type[T], *lines: str) -> Callable[..., T]:
    return Intrinsic(result, "\n".join(lines))


def _doing(*lines: str) -> Callable[..., None]:
    return Intrinsic(None, "\n".join(lines))


def _overflows(operation: str) -> Callable[..., bool]:
    return _giving(
        bool,
        "{r}.pair = call {{i64, i1}} @llvm." + operation + ".with.overflow.i64(i64 {0}, i64 {1})",
        "{r}.flag = extractvalue {{i64, i1}} {r}.pair, 1",
        "{r} = zext i1 {r}.flag to i64",
    )


_AT = "{r}.at = inttoptr i64 {0} to ptr"

lowest_bit = _giving(int, "{r} = call i64 @llvm.cttz.i64(i64 {0}, i1 false)")
highest_bit = _giving(
    int, "{r}.zeros = call i64 @llvm.ctlz.i64(i64 {0}, i1 false)", "{r} = sub i64 63, {r}.zeros"
)
count_bits = _giving(int, "{r} = call i64 @llvm.ctpop.i64(i64 {0})")
unsigned_shift = _giving(int, "{r} = lshr i64 {0}, {1}")
lesser = _giving(int, "{r} = call i64 @llvm.smin.i64(i64 {0}, i64 {1})")
greater = _giving(int, "{r} = call i64 @llvm.smax.i64(i64 {0}, i64 {1})")
sum_overflows = _overflows("sadd")
difference_overflows = _overflows("ssub")
product_overflows = _overflows("smul")

as_float = _giving(float, "{r} = bitcast i64 {0} to double")
as_bits = _giving(int, "{r} = bitcast double {0} to i64")
to_float = _giving(float, "{r} = sitofp i64 {0} to double")
to_int = _giving(int, "{r} = call i64 @llvm.fptosi.sat.i64.f64(double {0})")
magnitude = _giving(float, "{r} = call double @llvm.fabs.f64(double {0})")

read_unaligned = _giving(int, _AT, "{r} = load i64, ptr {r}.at, align 1")
prefetch = _doing(_AT, "call void @llvm.prefetch.p0(ptr {r}.at, i32 0, i32 3, i32 1)")

# Of eight words at an address, one bit for each whose upper half is the given number.
matching_halves = _giving(
    int,
    _AT,
    "{r}.words = load <8 x i64>, ptr {r}.at, align 8",
    "{r}.upper = lshr <8 x i64> {r}.words, splat (i64 32)",
    "{r}.one = insertelement <8 x i64> poison, i64 {1}, i64 0",
    "{r}.all = shufflevector <8 x i64> {r}.one, <8 x i64> poison, <8 x i32> zeroinitializer",
    "{r}.same = icmp eq <8 x i64> {r}.upper, {r}.all",
    "{r}.bits = bitcast <8 x i1> {r}.same to i8",
    "{r} = zext i8 {r}.bits to i64",
)

atomic_read = _giving(int, _AT, "{r} = load atomic i64, ptr {r}.at seq_cst, align 8")
atomic_write = _doing(_AT, "store atomic i64 {1}, ptr {r}.at release, align 8")
atomic_add = _giving(int, _AT, "{r} = atomicrmw add ptr {r}.at, i64 {1} seq_cst")
atomic_replace = _giving(
    bool,
    _AT,
    "{r}.pair = cmpxchg ptr {r}.at, i64 {1}, i64 {2} seq_cst seq_cst",
    "{r}.flag = extractvalue {{i64, i1}} {r}.pair, 1",
    "{r} = zext i1 {r}.flag to i64",
)

c_calloc = _giving(int, "{r} = call i64 @calloc(i64 {0}, i64 1)")
c_realloc = _giving(int, "{r} = call i64 @realloc(i64 {0}, i64 {1})")
c_free = _doing("call void @free(i64 {0})")
copy_bytes = _doing("call i64 @memcpy(i64 {0}, i64 {1}, i64 {2})")
zero_bytes = _doing("call i64 @memset(i64 {0}, i32 0, i64 {1})")
compare_bytes = _giving(
    int, "{r}.int = call i32 @memcmp(i64 {0}, i64 {1}, i64 {2})", "{r} = sext i32 {r}.int to i64"
)
c_madvise = _doing("call i32 @madvise(i64 {0}, i64 {1}, i32 {2})")
c_usleep = _doing("call i32 @usleep(i32 {0})")
c_sched_yield = _doing("call i32 @sched_yield()")
c_clock_gettime = _doing("call i32 @clock_gettime(i32 {0}, i64 {1})")


class Form:
    """A call that the translator itself understands."""

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("only kernels can use this form")


address_of: Callable[[object], int] = Form()
"""The address of a field or an item."""
call_address: Callable[..., int] = Form()
"""Calls the function at an address with integers and pointers."""
on_stack: Callable[[type[P], int], P] = Form()
"""A constant number of items, not zeroed, that live until the kernel returns."""
size_of: Callable[[type[Pointer]], int] = Form()
label: Callable[[str], None] = Form()
goto: Callable[[str], None] = Form()
"""Leaves several loops at once."""
