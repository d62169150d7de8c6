"""Structure learning: finds clauses that improve a model's pseudo-likelihood.

`paths` lists conditions on the arguments of each target predicate, and `joins` counts their matches
for the atoms that `samples` draws. `screening` proposes products of conditions, `features` makes
clauses of them, and `regression` fits those. `search` adds the best, for as long as the likelihood
of held-out atoms pays for them.
"""
