"""Brute force for hidden arms, sharing no code with the product."""

import numpy as np


def step(moves, shown, belief, symbol, emitted_by="next"):
    """The next belief, times the chance of `symbol`."""
    if emitted_by == "next":
        return belief @ moves * shown[:, symbol]
    return belief * shown[:, symbol] @ moves


def root(falling, low, high):
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > 0 else (low, middle)
    return low


def tree_bounds(moves, shown, rewards, belief, discount, depth, emitted_by="next"):
    """The index if every path stops at `depth`, and if it earns the best reward from there on."""
    layers, symbols = [np.array([belief])], range(shown.shape[1])
    for _ in range(depth):
        children = [step(moves, shown, layers[-1], symbol, emitted_by) for symbol in symbols]
        layers.append(discount * np.concatenate(children))
    totals = [(layer @ rewards, layer.sum(axis=1)) for layer in layers]

    def profit(price, beyond):
        value = totals[-1][1] * beyond * (rewards.max() - price) / (1 - discount)
        for earned, weight in totals[-2::-1]:
            value = earned - price * weight + value.clip(0).reshape(len(symbols), -1).sum(axis=0)
        return value[0]

    ends = rewards.min(), rewards.max()
    return root(lambda price: profit(price, 0), *ends), root(lambda price: profit(price, 1), *ends)


def frozen_index(heads, rewards, belief, discount, depth=250):
    """For a state that never moves and two symbols, only the count of each symbol matters."""
    counts = [np.arange(tosses + 1)[:, np.newaxis] for tosses in range(depth)]
    layers = [belief * heads**count * (1 - heads) ** count[::-1] for count in counts]
    totals = [(layer @ rewards, layer.sum(axis=1)) for layer in layers]

    def profit(price):
        value = np.zeros(depth + 1)
        for earned, weight in totals[::-1]:
            value = earned - price * weight + discount * (value[1:].clip(0) + value[:-1].clip(0))
        return value[0]

    return root(profit, rewards.min(), rewards.max())
