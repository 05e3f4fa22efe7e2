"""Hidden Markov models, fitted by EM."""
