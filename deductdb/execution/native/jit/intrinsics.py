"""What kernels can call besides each other: single instructions and the C library."""

import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from deductdb.execution.native.jit.memory import Pointer
from deductdb.immutable import immutable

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
declare double @strtod(i64, i64)
declare i32 @madvise(i64, i64, i32)
declare i32 @usleep(i32)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, i64)
"""


@immutable
class Intrinsic:
    """IR to be pasted in: `{0}`... are the arguments, `{r}` is the result and starts new names."""

    parameters: tuple[type, ...]
    result: Any
    template: str

    def __call__(self, *arguments: object) -> Any:
        raise TypeError("only kernels can call an intrinsic")


def _intrinsic(result: Any, lines: tuple[str, ...]) -> Intrinsic:
    """A parameter is a float where the IR takes it as a `double`, and otherwise an integer."""
    template = "\n".join(lines)
    written = {number: kind for kind, number in re.findall(r"(\S+) \{(\d)\}", template)}
    floats = (written[number].endswith("double") for number in sorted(written))
    return Intrinsic(tuple(float if each else int for each in floats), result, template)


def _function(result: type[T], *lines: str) -> Callable[..., T]:
    return _intrinsic(result, lines)


def _procedure(*lines: str) -> Callable[..., None]:
    return _intrinsic(None, lines)


def _overflows(operation: str) -> Callable[..., bool]:
    return _function(
        bool,
        "{r}.pair = call {{i64, i1}} @llvm." + operation + ".with.overflow.i64(i64 {0}, i64 {1})",
        "{r}.flag = extractvalue {{i64, i1}} {r}.pair, 1",
        "{r} = zext i1 {r}.flag to i64",
    )


_AT = "{r}.at = inttoptr i64 {0} to ptr"

lowest_bit = _function(int, "{r} = call i64 @llvm.cttz.i64(i64 {0}, i1 false)")
highest_bit = _function(
    int, "{r}.zeros = call i64 @llvm.ctlz.i64(i64 {0}, i1 false)", "{r} = sub i64 63, {r}.zeros"
)
count_bits = _function(int, "{r} = call i64 @llvm.ctpop.i64(i64 {0})")
unsigned_shift = _function(int, "{r} = lshr i64 {0}, {1}")
truncated_quotient = _function(int, "{r} = sdiv i64 {0}, {1}")
truncated_remainder = _function(int, "{r} = srem i64 {0}, {1}")
lesser = _function(int, "{r} = call i64 @llvm.smin.i64(i64 {0}, i64 {1})")
greater = _function(int, "{r} = call i64 @llvm.smax.i64(i64 {0}, i64 {1})")
sum_overflows = _overflows("sadd")
difference_overflows = _overflows("ssub")
product_overflows = _overflows("smul")

as_float = _function(float, "{r} = bitcast i64 {0} to double")
as_bits = _function(int, "{r} = bitcast double {0} to i64")
to_float = _function(float, "{r} = sitofp i64 {0} to double")
to_int = _function(int, "{r} = call i64 @llvm.fptosi.sat.i64.f64(double {0})")
magnitude = _function(float, "{r} = call double @llvm.fabs.f64(double {0})")

read_unaligned = _function(int, _AT, "{r} = load i64, ptr {r}.at, align 1")
write_unaligned = _procedure(_AT, "store i64 {1}, ptr {r}.at, align 1")
prefetch = _procedure(_AT, "call void @llvm.prefetch.p0(ptr {r}.at, i32 0, i32 3, i32 1)")

# Of eight words at an address, one bit for each whose upper half is the given number.
matching_halves = _function(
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

# Of 32 bytes at an address, one bit for each that is the given one.
matching_bytes = _function(
    int,
    _AT,
    "{r}.bytes = load <32 x i8>, ptr {r}.at, align 1",
    "{r}.byte = trunc i64 {1} to i8",
    "{r}.one = insertelement <32 x i8> poison, i8 {r}.byte, i64 0",
    "{r}.all = shufflevector <32 x i8> {r}.one, <32 x i8> poison, <32 x i32> zeroinitializer",
    "{r}.same = icmp eq <32 x i8> {r}.bytes, {r}.all",
    "{r}.bits = bitcast <32 x i1> {r}.same to i32",
    "{r} = zext i32 {r}.bits to i64",
)
copy_32_bytes = _procedure(
    _AT,
    "{r}.from = inttoptr i64 {1} to ptr",
    "{r}.bytes = load <32 x i8>, ptr {r}.from, align 1",
    "store <32 x i8> {r}.bytes, ptr {r}.at, align 1",
)

atomic_read = _function(int, _AT, "{r} = load atomic i64, ptr {r}.at seq_cst, align 8")
atomic_write = _procedure(_AT, "store atomic i64 {1}, ptr {r}.at release, align 8")
atomic_add = _function(int, _AT, "{r} = atomicrmw add ptr {r}.at, i64 {1} seq_cst")
atomic_replace = _function(
    bool,
    _AT,
    "{r}.pair = cmpxchg ptr {r}.at, i64 {1}, i64 {2} seq_cst seq_cst",
    "{r}.flag = extractvalue {{i64, i1}} {r}.pair, 1",
    "{r} = zext i1 {r}.flag to i64",
)
atomic_read_id = _function(
    int,
    _AT,
    "{r}.id = load atomic i32, ptr {r}.at seq_cst, align 4",
    "{r} = zext i32 {r}.id to i64",
)
atomic_or = _procedure(_AT, "atomicrmw or ptr {r}.at, i64 {1} seq_cst")
atomic_swap_id = _function(
    int,
    _AT,
    "{r}.new = trunc i64 {1} to i32",
    "{r}.old = atomicrmw xchg ptr {r}.at, i32 {r}.new seq_cst",
    "{r} = zext i32 {r}.old to i64",
)
atomic_replace_id = _function(
    bool,
    _AT,
    "{r}.old = trunc i64 {1} to i32",
    "{r}.new = trunc i64 {2} to i32",
    "{r}.pair = cmpxchg ptr {r}.at, i32 {r}.old, i32 {r}.new seq_cst seq_cst",
    "{r}.flag = extractvalue {{i32, i1}} {r}.pair, 1",
    "{r} = zext i1 {r}.flag to i64",
)

c_calloc = _function(int, "{r} = call i64 @calloc(i64 {0}, i64 1)")
c_realloc = _function(int, "{r} = call i64 @realloc(i64 {0}, i64 {1})")
c_free = _procedure("call void @free(i64 {0})")
copy_bytes = _procedure("call i64 @memcpy(i64 {0}, i64 {1}, i64 {2})")
zero_bytes = _procedure("call i64 @memset(i64 {0}, i32 0, i64 {1})")
compare_bytes = _function(
    int, "{r}.int = call i32 @memcmp(i64 {0}, i64 {1}, i64 {2})", "{r} = sext i32 {r}.int to i64"
)
c_strtod = _function(float, "{r} = call double @strtod(i64 {0}, i64 {1})")
c_madvise = _procedure("call i32 @madvise(i64 {0}, i64 {1}, i32 {2})")
c_usleep = _procedure("call i32 @usleep(i32 {0})")
c_sched_yield = _procedure("call i32 @sched_yield()")
c_clock_gettime = _procedure("call i32 @clock_gettime(i32 {0}, i64 {1})")


class SpecialForm:
    """A call that the translator itself understands."""

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("only kernels can use this form")


address_of: Callable[[object], int] = SpecialForm()
"""The address of a field or an item."""
call_address: Callable[..., int] = SpecialForm()
"""Calls the function at an address with integers and pointers."""
on_stack: Callable[[type[P], int], P] = SpecialForm()
"""A constant number of items, not zeroed, that live until the kernel returns."""
size_of: Callable[[type[Pointer]], int] = SpecialForm()
label: Callable[[str], None] = SpecialForm()
goto: Callable[[str], None] = SpecialForm()
"""Jumps to a `label`, to leave several loops at once or to loop without indenting."""
