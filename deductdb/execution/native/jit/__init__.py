"""A just-in-time compiler from a subset of Python to machine code, through LLVM.

A function in the subset is a *kernel*. The runtime and the code of each rule are kernels.

- Types: `int`, `bool`, `float` and the pointers of `memory`. A variable keeps the type of its first
  value. Nothing is converted, except that a `bool` may stand for an `int`.
- Statements: assignment to one target, `if`, `while`, `for` over `range(stop)` or
  `range(start, stop)`, `break`, `continue`, `return` and `pass`.
- Expressions: arithmetic, single comparisons, `and`, `or`, `not`, conditionals, fields, items,
  module constants, and calls without keywords to kernels and `intrinsics`.

Anything else is a `SyntaxError`. What is accepted means what it does in Python, except that
integers wrap at 64 bits and nothing raises. So dividing floats by zero gives an infinity or NaN,
and the kernel itself must keep an index in bounds, a shift from 0 to 63, an integer divisor from 0,
and a quotient within 64 bits.
"""
