"""The partitioning pass: turns a step of a plan into what each worker of a cluster runs.

Every worker runs the same ordinary steps, on its own partitions of the relations, and `Exchange`
operators move rows between them. `exchange` has those types. `branches` partitions one rule,
`defines` a step without recursion, and `fixpoints` a recursion. `subqueries` runs before them.
"""
