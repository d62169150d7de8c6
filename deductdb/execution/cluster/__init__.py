"""Transitive closure across machines, on Dask: TCPO (transitive closure with parallel operations).

On the client, `executor` and `backend` run the plan, `placement` decides what can run on the
workers, `tcpo` drives a closure's rounds, and `coordinator` and `connection` send the requests.
Each Dask worker holds one `partition`, behind a `server`. `local` starts workers on this machine.
"""
