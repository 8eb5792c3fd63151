"""Constants of relmodel that force a path on small inputs, for the tests of several tools."""

#: Every lemma, from the first conflict on.
LEMMAS = {
    "engine.provers._HARD": 0,
    "engine.provers._WORTH_LEMMAS": 0,
    "engine.lemmas._FEWEST": 2,
    "engine.lemmas._MANY_THREADS": 1,
    "sat.solver._CONFLICTS_BETWEEN_CHECKS": 1,
    "sat.enumeration._LEAST_SURVEY": 0,
    "sat.enumeration._SURVEY_COST": 0,
}
#: Those, and chained gates.
VAST = LEMMAS | {"engine.witnesses._VAST": 0, "engine.chained._FEW_ROWS": 0}
