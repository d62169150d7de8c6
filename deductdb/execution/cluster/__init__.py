"""Runs a plan on the workers of a Dask cluster, each of which holds a partition of every relation.

On the client, `executor` and `backend` take the plan's steps through `algebra.partitioning`, and
`recursion` drives the rounds. `holdings` knows where each relation is, `uploading` streams tables
in and `answer` streams rows out. `requests` is how it asks the workers, through `coordinator` and
`connection`, which use Dask.

Each worker has a `partition`, behind a `server`. It runs the native executor, in `stepping` for a
recursion. An exchange goes through its `mailbox`, as `batches` that `routing` splits and that carry
their `values`. `local` starts workers on this machine.
"""
