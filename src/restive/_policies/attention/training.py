"""A training run that can be stopped after any step and taken up again."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from restive._core.beliefs import check_observed
from restive._core.checks import checked_count
from restive._core.problem import Problem, check_problem
from restive._kernels.streams import Purpose
from restive._policies.attention.device import DeviceArms, pick_device
from restive._policies.attention.fitness import check_fits, is_same
from restive._policies.attention.grounded import Grounded, trial
from restive._policies.attention.networks import Inducing, Network, new_network
from restive._policies.attention.paper import Paper
from restive._policies.attention.planner import Outcome, Planner, tables_for
from restive._policies.attention.runtime import plain_modes, threads_for
from restive._policies.attention.settings import Settings
from restive._policies.base import check_options
from restive._policies.lagrangian import start_counts
from restive._policies.selection import new_tie_keys
from restive._policies.situation import Start
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.progress import progress_bar

_CANDIDATES = 3
_TRIAL_DECISIONS_PER_STATE = 200
_WEIGHTS, _RUNS, _TRIAL, _STEP = range(4)


class Attention(Planner):
    """A planner that can be put to work on other problems."""

    def for_problem(self, problem: Problem, start: Start = None) -> "Attention":
        """This network at work on a problem in which arms have joined, left or been refitted.

        It is tried against its untrained start again, and the better of the two is returned.

        Raises:
            InputError: If the problem is not one that the network fits.
        """
        if is_same(self.problem, problem):
            if problem.rules is self.problem.rules:
                return self
            twin = copy.copy(self)
            twin.problem = problem
            return twin
        check_fits(self.problem, self.settings.variant, problem)
        device = str(self._tokens.device)
        return Training(problem, self.seed, network=self, steps=0, start=start, device=device).run()


def attention(problem: Problem, seed: int, *, progress: bool = False, **options: Any) -> Attention:
    """Train a planner. The options are those of `Training`."""
    check_options("attention", Training, options)
    return Training(problem, seed, **options).run(progress=progress)


class Training:
    """Settings that are None take the variant's defaults.

    Args:
        start: [N], where the arms begin. By default they are spread over their states.
        network: A trained policy whose weights to start from.
        device: "auto", "cpu", "cuda" or "cuda:N".
    """

    @plain_modes()
    def __init__(
        self,
        problem: Problem,
        seed: int,
        *,
        variant: str = "grounded",
        ablation: str | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        width: int | None = None,
        learning_rate: float | None = None,
        start: Start = None,
        network: Attention | None = None,
        device: str = "auto",
    ) -> None:
        check_problem(problem)
        check_observed(
            problem.arms, "The attention planner", 'Use "auto", which needs no training.'
        )
        self.problem, self.seed = problem, checked_count("seed", seed)
        if network is not None:
            _check_network_suits(network, problem, variant, width)
            width = network.settings.width
        given = {"steps": steps, "batch_size": batch_size, "width": width}
        chosen: dict[str, Any] = {**given, "learning_rate": learning_rate, "ablation": ablation}
        self.settings = replace(
            Settings.defaults(problem, variant),
            **{name: value for name, value in chosen.items() if value is not None},
        )
        self.settings.check_suits(problem)
        self._device = pick_device(device)
        self.counts = start_counts(problem.arms, None if variant == "paper" else start)
        self._tables = tables_for(problem, self.settings, self.counts)
        self._arms = DeviceArms(problem, self._tables, self.counts, self._device)
        self._network = self._first_network(network).to(self._device)
        learner = Paper if variant == "paper" else Grounded
        self._learner = learner(
            self._arms, self._network, self.settings.batch_size, self._generator(_RUNS)
        )
        self._parameters: list[Tensor] = list(self._network.parameters())
        self._moments = [[torch.zeros_like(each) for each in self._parameters] for _ in range(2)]
        self._residuals = torch.zeros(self.settings.steps, device=self._device).double()
        self._best = copy.deepcopy(self._learner.result)
        self._best_returns = torch.empty(0, dtype=torch.float64, device="cpu")
        self.is_warm = network is not None
        self.step = self._best_step = 0

    def run(
        self, *, progress: bool = False, after_step: Callable[[], None] | None = None
    ) -> Attention:
        """Take the remaining steps. `after_step` may call `state`."""
        steps, is_grounded = self.settings.steps, self.settings.variant == "grounded"
        on_trial = {round(steps * (1 - earlier / 4)) for earlier in range(_CANDIDATES)}
        with (
            progress_bar("Training", steps, shown=progress) as report,
            threads_for(self._learner.tokens_per_step * self.settings.width),
            plain_modes(),
        ):
            if self.is_warm and self.step == 0:
                self._put_on_trial()
            while self.step < steps:
                self._advance()
                if is_grounded and self.step in on_trial:
                    self._put_on_trial()
                if after_step is not None:
                    after_step()
                report(self.step)
            return self._finish()

    def state(self) -> dict[str, NDArray[Any]]:
        """All that changes from step to step. Random numbers follow from the seed and the step."""
        counters = torch.tensor([self.step, self._best_step], device="cpu")
        tensors = {**self._tensors(), "counters": counters, "returns": self._best_returns}
        return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}

    @torch.no_grad()
    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(state[name], device="cpu"))
        self.step, self._best_step = state["counters"].tolist()
        self._best_returns = torch.tensor(state["returns"], device="cpu")

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {"cells": self._learner.cells, "residuals": self._residuals}
        tensors |= self._network.state_dict(prefix="live.")
        if self.settings.variant == "grounded":
            tensors |= self._learner.result.state_dict(prefix="target.")
            tensors |= self._best.state_dict(prefix="best.")
        for order, moments in enumerate(self._moments):
            tensors |= {f"moment{order}.{place}": each for place, each in enumerate(moments)}
        return tensors

    def _first_network(self, earlier: Attention | None) -> Network:
        if earlier is not None:
            return copy.deepcopy(earlier.network).requires_grad_()
        arms = self.problem.arms
        network = new_network(self.settings, self._tables, arms.n_arms, self._seed(_WEIGHTS))
        tokens = self._tables.tokens[arms.has_state]
        floor = 0.1 if self.settings.variant == "grounded" else 1e-6
        network.centre.copy_(torch.from_numpy(tokens.mean(axis=0)))
        network.spread.copy_(torch.from_numpy(tokens.std(axis=0) + floor))
        return network

    def _advance(self) -> None:
        loss, residual = self._learner.loss(self._generator(_STEP, self.step))
        gradients = list(torch.autograd.grad(loss, self._parameters))
        taken = torch.full((len(gradients),), self.step, dtype=torch.float32, device=self._device)
        with torch.no_grad():
            # The function, because the optimiser class imports a compiler that takes seconds.
            adam(
                self._parameters,
                [gradient.contiguous() for gradient in gradients],
                exp_avgs=self._moments[0],
                exp_avg_sqs=self._moments[1],
                max_exp_avg_sqs=[],
                state_steps=list(taken),
                fused=True,
                lr=self.settings.learning_rate * self._learner.pace(self.step, self.settings.steps),
                beta1=0.9,
                beta2=0.999 if self.settings.variant == "paper" else 0.99,
                eps=1e-8,
                weight_decay=0,
                amsgrad=False,
                maximize=False,
            )
            self._residuals[self.step] = residual
        self._learner.after_update()
        self.step += 1

    def _put_on_trial(self) -> None:
        returns = self._trial(self._learner.result, acting=True)
        is_best = not len(self._best_returns) or returns.mean() >= self._best_returns.mean()
        if is_best and returns.isfinite().all():
            self._best.load_state_dict(self._learner.result.state_dict())
            self._best_returns, self._best_step = returns, self.step

    def _trial(self, network: Network, *, acting: bool) -> Tensor:
        states = Settings.defaults(self.problem, "grounded").batch_size
        effort = _TRIAL_DECISIONS_PER_STATE * states
        keys = new_tie_keys(self.problem, self.seed)
        return trial(
            self._arms, network, effort, self._generator(_TRIAL), keys, acting=acting
        ).cpu()

    def _finish(self) -> Attention:
        residuals, network = self._residuals.cpu().numpy() * self._tables.unit**2, self._best
        if isinstance(network, Inducing):
            outcome = self._against_the_start(network, residuals)
        elif all(each.isfinite().all() for each in self._parameters):
            network, outcome = self._network, Outcome(residuals, self.step, None, None)
        else:
            raise InputError("Training diverged. Use a smaller learning rate.")
        return Attention(
            self.problem, self.seed, self.settings, self.counts, network, outcome, self._tables
        )

    def _against_the_start(self, best: Inducing, residuals: Floats) -> Outcome:
        """Silences `best` unless it beats the untrained start."""
        if len(self._best_returns):
            gains = self._tables.unit * (self._best_returns - self._trial(best, acting=False))
            if gains.mean() > 0:
                error = gains.std() / len(gains) ** 0.5
                return Outcome(residuals, self._best_step, float(gains.mean()), float(error))
        best.silence()
        return Outcome(residuals, kept_step=None, gain=0.0, gain_error=0.0)

    def _seed(self, *purpose: int) -> int:
        key = (int(Purpose.TRAINING), *purpose)
        return int(np.random.SeedSequence(self.seed, spawn_key=key).generate_state(1)[0])

    def _generator(self, *purpose: int) -> torch.Generator:
        return torch.Generator(self._device).manual_seed(self._seed(*purpose))


def _check_network_suits(policy: object, problem: Problem, variant: str, width: int | None) -> None:
    """Whether training on `problem` can start from the weights of `policy`."""
    if not (isinstance(policy, Attention) and variant == policy.settings.variant == "grounded"):
        raise InputError(
            "network must be a trained attention policy, and both it and this training must be "
            "of the default variant. Leave it out to start afresh."
        )
    if policy.problem.arms.n_actions != problem.arms.n_actions:
        raise InputError(
            f"The network was trained on {policy.problem.arms.n_actions} actions, but these arms "
            f"have {problem.arms.n_actions}. Leave it out to start afresh."
        )
    if width not in (None, policy.settings.width):
        raise InputError(f"The network has width {policy.settings.width}. Leave width out.")
