"""The likelihood and posterior of single units in a mixed Markov model, by quadrature.

A unit's traits and kind take one of Q points, held sixteen to a number, so arrays end in an axis
of Q / 16. Rows are stored over the M destinations that each state has.
"""
