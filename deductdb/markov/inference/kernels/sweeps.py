"""Runs Markov chains for many sweeps, to estimate marginals or the counts of formulas.

A sweep is one Gibbs update of every variable, after MC-SAT walks if `walks` is set.
"""

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.kernels import inlined, inner, kernel
from deductdb.markov.inference.kernels.blocks import (
    BlockMoves,
    new_block_scratch,
    resample_block,
    try_jumps,
)
from deductdb.markov.inference.kernels.chain import Chain, cost, gibbs_sweep, load
from deductdb.markov.inference.kernels.mcsat import WalkScratch, walk_sweep


@inlined
def _replica(replicas: Chain, index: int) -> Chain:
    return Chain(replicas.state[index], replicas.support[index], replicas.gain[index])


@inner
def _sweep(
    graph: FactorGraph,
    chain: Chain,
    scratch: WalkScratch,
    component: int,
    beta: float,
    walks: bool,
    number: int,
    sums: Array,
) -> None:
    if walks:
        walk_sweep(graph, chain, scratch, component, beta, number % 2 == 0)
    gibbs_sweep(graph, chain, component, beta, sums)


@kernel
def run_sweeps(
    graph: FactorGraph,
    replicas: Chain,
    order: Array,
    scratch: WalkScratch,
    moves: BlockMoves,
    component: int,
    betas: Array,
    walks: bool,
    sweeps: int,
    sums: Array,
    stop: Array,
) -> None:
    """Parallel tempering: replica `order[i]` has all weights times `betas[i]`.

    Neighbours trade places by the Metropolis rule, so that the first can cross between modes.
    `sums[0]` gets its probabilities, and `sums[1]` those of the others. It alone makes the `moves`,
    which add their estimates to `sums[2]`.
    """
    blocks, tables = moves.blocks, new_block_scratch()
    for rung in range(len(betas)):
        load(graph, _replica(replicas, order[rung]), component)
    for number in range(sweeps):
        if stop[0]:
            return
        for rung in range(len(betas)):
            chain = _replica(replicas, order[rung])
            _sweep(graph, chain, scratch, component, betas[rung], walks, number, sums[min(rung, 1)])
        coldest = _replica(replicas, order[0])
        try_jumps(graph, coldest, moves.jumps, component)
        for block in range(blocks.first_block[component], blocks.first_block[component + 1]):
            resample_block(graph, coldest, blocks, block, tables, sums[2])
        for rung in range(number % 2, len(betas) - 1, 2):
            colder = cost(graph, _replica(replicas, order[rung]), component)[1]
            warmer = cost(graph, _replica(replicas, order[rung + 1]), component)[1]
            if np.random.random() < np.exp((betas[rung] - betas[rung + 1]) * (colder - warmer)):
                order[rung], order[rung + 1] = order[rung + 1], order[rung]


@kernel
def sample_features(
    graph: FactorGraph,
    chain: Chain,
    scratch: WalkScratch,
    features: tuple[Array, Array, Array],
    walks: bool,
    spacing: int,
    lost: Array,
    stop: Array,
) -> None:
    """Adds to each row of `lost` the features of the clauses that are false in one sample."""
    first_feature, feature, amount = features
    unused = np.zeros(len(graph.variable))
    for component in range(len(graph.first_variable) - 1):
        load(graph, chain, component)
        for sample in range(len(lost)):
            if stop[0]:
                return
            for number in range(sample * spacing, (sample + 1) * spacing):
                _sweep(graph, chain, scratch, component, 1.0, walks, number, unused)
            for clause in range(graph.first_clause[component], graph.first_clause[component + 1]):
                if chain.support[clause] == 0:
                    for place in range(first_feature[clause], first_feature[clause + 1]):
                        lost[sample, feature[place]] += amount[place]
