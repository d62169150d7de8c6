"""The cost model: statistics, cardinality estimation and join order."""
