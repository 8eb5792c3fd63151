"""Constants of relmodel that force a path on small inputs, for the tests of several tools."""

#: Chained gates, and every lemma from the first conflict on.
VAST = {
    "engine.witnesses._VAST": 0,
    "engine.chained._FEW_ROWS": 0,
    "engine.provers._HARD": 0,
    "engine.lemmas._FEWEST": 2,
    "engine.lemmas._MANY_THREADS": 1,
    "sat.solver._CONFLICTS_BETWEEN_CHECKS": 1,
}
