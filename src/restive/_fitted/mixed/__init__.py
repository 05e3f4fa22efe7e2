"""The mixed Markov model: a population of units, their covariates, and the posterior of both."""
