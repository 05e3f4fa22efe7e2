"""Training the attention planner, with a file from which an interrupted run resumes."""

import hashlib
import logging
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from restive._core.problem import Problem, check_problem
from restive._fitted.expectation import expected_counts
from restive._fitted.model import Model, check_consistent
from restive._fitted.units import Units
from restive._policies.base import check_options
from restive._policies.situation import Counts, Start
from restive._runtime.errors import InputError
from restive._runtime.reading import read_file
from restive._runtime.writing import check_writable, write_whole
from restive._storage.archive import Archive, is_archive, pack, unpack
from restive._storage.files import checked_path, save

if TYPE_CHECKING:
    from restive._policies.attention.training import Attention, Training

_log = logging.getLogger("restive")

_LEAST_SECONDS_BETWEEN_SAVES = 0.5
_MOST_SAVING_SHARE = 0.05


def train(
    problem: Problem,
    start: ArrayLike | Units | None = None,
    *,
    seed: int = 0,
    save_to: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **options: Any,
) -> "Attention":
    """Like `policy("attention", ...)`, and able to resume after an interruption.

    Args:
        problem: The arms, the budget and the objective.
        start: [N], where the arms begin, or a model's `units`. By default they are spread evenly.
        seed: Fixes the first weights and every draw.
        save_to: The file for the trained policy. Until that is written, the run's state is kept
            beside it, with ".partial" added to the name. The same call carries on from there, to
            the result that it would have had unbroken.
        progress: Whether to show a bar on standard error.
        options: As for the policy "attention".
    """
    from restive._policies.attention.training import Training

    check_problem(problem)
    check_options("attention", Training, options)
    begin: Start
    if isinstance(start, Units):
        check_consistent(Model(problem.arms, start))
        begin = None if problem.arms.is_hidden else Counts(expected_counts(problem.arms, start))
    else:
        begin = start
    training = Training(problem, seed, start=begin, **options)
    if save_to is None:
        return training.run(progress=progress)
    path = checked_path(save_to)
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"{path} is not an ordinary file. Name one, as in attention.restive.")
    kept = _Checkpoint(f"{path}.partial", training)
    try:
        trained = training.run(progress=progress, after_step=kept.save_if_due)
    except KeyboardInterrupt:
        if Path(kept.path).exists():
            _log.info("Interrupted. Train again in the same way to resume from %s.", kept.path)
        raise
    save(trained, path)
    Path(kept.path).unlink(missing_ok=True)
    return trained


class _Checkpoint:
    """Takes `training` to where the file left off, and then keeps the file up to date."""

    def __init__(self, path: str, training: "Training") -> None:
        check_writable(path)
        self.path, self._training = path, training
        self._identity = _identity(training)
        if Path(path).exists():
            self._resume()
        self._due = time.monotonic() + _LEAST_SECONDS_BETWEEN_SAVES

    def save_if_due(self) -> None:
        if (began := time.monotonic()) >= self._due:
            archive = Archive("training", self._training.state(), {"run": self._identity})
            write_whole(self.path, pack(archive))
            taken = time.monotonic() - began
            self._due = began + max(_LEAST_SECONDS_BETWEEN_SAVES, taken / _MOST_SAVING_SHARE)

    def _resume(self) -> None:
        content = read_file(self.path, self.path) if Path(self.path).is_file() else b""
        broken = InputError(
            f"{self.path} is damaged, or from another release. Delete it to start afresh."
        )
        try:
            archive = unpack(content, self.path) if is_archive(content) else None
        except InputError as error:
            raise broken from error
        if archive is None or archive.kind != "training":
            raise InputError(
                f"{self.path} exists and is not a training checkpoint. Move or delete it."
            )
        if archive.details.get("run") != self._identity:
            raise InputError(
                f"{self.path} holds an unfinished run on another model, or with other settings. "
                "Repeat those to resume it, or delete the file to start afresh."
            )
        try:
            self._training.restore(archive.arrays)
        except (LookupError, ValueError, RuntimeError) as error:
            raise broken from error
        done, steps = self._training.step, self._training.settings.steps
        _log.info("Resuming from step %s of %s.", f"{done:,}", f"{steps:,}")


def _identity(training: "Training") -> str:
    """A digest of all that a run depends on, taken before its first step."""
    from restive._storage.policy_files import problem_archive

    archive = problem_archive(training.problem, "training")
    archive.version = 1  # the digest must not change with the format
    archive.arrays["start"] = training.counts
    archive.details |= {"seed": training.seed, "settings": asdict(training.settings)}
    if training.is_warm:
        archive.arrays |= {n: a for n, a in training.state().items() if n.startswith("live.")}
    return hashlib.sha256(pack(archive)).hexdigest()
