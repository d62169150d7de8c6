"""Runs plans as machine code.

- `executor` and `backend` go through the steps of a plan; `layout` chooses how each relation is
  stored.
- `codegen` writes each branch of a step as nested loops, and `jit` compiles them.
- `runtime` has the data structures and the fixpoint loop that those loops call. `context`,
  `dictionary`, `relations`, `tasks` and `fixpoint` are the Python objects that own and drive them.
  Each keeps the runtime's struct in its attribute `native`, or in one named after it.
"""
