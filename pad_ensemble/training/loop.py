"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch._dynamo.exc import TorchDynamoException as CompilerError
from torch.nn.parallel import DistributedDataParallel

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.progress import duration, log, progress_bar
from pad_ensemble.core.threads import prefetched
from pad_ensemble.core.wording import change, switch
from pad_ensemble.recipes.member import Schedule
from pad_ensemble.training.batch_norm import refit_batch_norms
from pad_ensemble.training.batches import Batches, RawBatch
from pad_ensemble.training.classifiers import on_device
from pad_ensemble.training.devices import (
    can_compile,
    out_of_memory_named,
    seed_torch,
    training_precision,
    tuned,
)
from pad_ensemble.training.learner import Learner
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.training.sharing import cores
from pad_ensemble.training.snapshot import RunState, Validation
from pad_ensemble.training.tensorboard_log import Record
from pad_ensemble.training.validation import Validator

# Reading the loss waits for the device, so it is read only this often.
STEPS_PER_LOSS_CHECK = 25
# Fewer steps than this do not repay the minute or so that compiling takes.
STEPS_WORTH_COMPILING = 3000
# The first steps are slow, so the pace is taken from the next ones.
WARM_STEPS, TIMED_STEPS = 2, 4
# BatchNorm's statistics are fitted on about this many views, or fewer where passes are small because views are costly.
STATISTICS_VIEWS, MOST_STATISTICS_PASSES = 512, 16
# Scoring a view in fp32 takes about this share of the time that training on it does.
SCORING_COST = {"fp32": 0.3, "bf16": 0.5, "fp16": 0.5}


@dataclass(frozen=True)
class Timetable:
    """A schedule worked out for one training set."""

    schedule: Schedule
    steps: int
    steps_per_epoch: float
    val_steps: frozenset[int]

    @classmethod
    def of(cls, schedule: Schedule, samples: int) -> Self:
        per_epoch = max(samples / schedule.batch_size, 1)
        steps = schedule.steps or math.ceil((schedule.epochs or 0) * per_epoch)
        every = steps / schedule.validations if schedule.validations else per_epoch
        earlier = np.ceil(np.arange(every, steps - every / 4, every))
        return cls(schedule, steps, per_epoch, frozenset([*map(int, earlier), steps]))

    def rate(self, step: int) -> float:
        """The share of the peak learning rate: a linear rise, then cosine decays."""
        rise = min((step + 1) / (self.schedule.warmup * self.steps + 1), 1)
        return rise * (1 + math.cos(math.pi * (step * self.schedule.cycles / self.steps % 1))) / 2


class Trainer:
    def __init__(self, name: str, learner: Learner, batches: Batches, schedule: Schedule, ranks: Ranks) -> None:
        self.name, self.batches, self.ranks = name, batches, ranks
        self.plan = Timetable.of(schedule, len(batches))
        batches.spare_decoding(self.plan.steps / self.plan.steps_per_epoch)
        device = ranks.device
        self.precision = training_precision(schedule.precision, device)
        self.passes = schedule.accumulate * ranks.count
        if schedule.batch_size < 2 * self.passes:
            raise PadError(
                f"A batch of {schedule.batch_size} cannot be split into {self.passes} passes of two samples or more. "
                "Raise schedule.batch_size, or lower schedule.accumulate or views.size."
            )
        self.pass_size = round(schedule.batch_size / self.passes)
        on_device(learner.train().member, device)
        learner.to(device)
        scaler = torch.GradScaler(device.type, enabled=self.precision == "fp16")
        self.state = RunState(learner, learner.optimiser(schedule), scaler)
        self.loss_of: Any = learner
        if ranks.count > 1:
            self.loss_of = DistributedDataParallel(learner, find_unused_parameters=True)
        self.compiled = self.loss_of
        if self._worth_compiling():
            # All members share one forward method. Without a reset, the second is compiled for shapes that vary.
            torch.compiler.reset()
            self.compiled = torch.compile(self.loss_of, dynamic=False)

    def run(
        self, validator: Validator | None, save: Callable[[bytes], None], faces_to_score: int, record: Record
    ) -> RunState:
        """Train from the state's step to the last. `save` gets a snapshot at each validation, and by the clock.

        Without a validator the last weights are kept. `faces_to_score` afterwards count in the estimate of time.
        """
        plan, progress, device = self.plan, self.state.progress, self.ranks.device
        in_halves = change("schedule.accumulate", 2 * plan.schedule.accumulate)
        advice = f"Lower schedule.batch_size, or keep it with {in_halves}."
        loss_total = torch.tensor(progress.loss_total, device=device)
        first_step, raw_batches = progress.step, self.raw_batches()
        saved_at = warm_at = time.monotonic()
        started = saved_at - progress.seconds
        with (
            tuned(device),
            out_of_memory_named(device, advice),
            progress_bar(self.name, plan.steps, "step", first_step) as bar,
        ):
            while progress.step < plan.steps:
                try:
                    loss_total += (loss := self.step(raw_batches))
                except CompilerError as error:
                    raw_batches = self._without_compiling(error)
                    continue
                bar.update()
                now, validating = time.monotonic(), progress.step in plan.val_steps
                progress.seconds = now - started
                if progress.step - first_step == WARM_STEPS:
                    warm_at = self._finished_at()
                elif progress.step - first_step == WARM_STEPS + TIMED_STEPS:
                    self._estimate((self._finished_at() - warm_at) / TIMED_STEPS, validator, faces_to_score)
                if validating or progress.step % STEPS_PER_LOSS_CHECK == 0:
                    self._require_finite(mean_total := self.ranks.mean(loss_total))
                    rate = plan.schedule.learning_rate * plan.rate(progress.step - 1)
                    record(progress.step, {"train/loss": self.ranks.mean(loss), "train/learning_rate": rate})
                if validating:
                    self._validate(validator, mean_total)
                    figures = progress.history[-1].model_dump(include={"auc", "eer", "metric"}, exclude_none=True)
                    record(progress.step, {f"val/{name}": value for name, value in figures.items()})
                    loss_total.zero_()
                due = validating or now - saved_at >= plan.schedule.checkpoint_seconds
                if due and self.ranks.writes and self._is_sound(loss_total):
                    progress.loss_total = loss_total.item()
                    save(self.state.to_bytes())
                    saved_at = time.monotonic()
        return self.state

    def raw_batches(self) -> Iterator[RawBatch]:
        """This rank's part of each remaining batch. `schedule.batch_size` is the total over ranks and passes."""
        ranks = self.ranks
        first, last = (step * self.passes for step in (self.state.progress.step, self.plan.steps))
        numbers = range(first + ranks.rank, last, ranks.count)
        # Training on a CPU needs every core, and gathering beside it only makes torch's threads wait for each other.
        ahead = map if ranks.device.type == "cpu" else prefetched
        return iter(ahead(lambda number: self.batches.gather(number, self.pass_size), numbers))

    def step(self, raw_batches: Iterator[RawBatch]) -> torch.Tensor:
        state, schedule, device = self.state, self.plan.schedule, self.ranks.device
        for group in state.optimiser.param_groups:
            group["lr"] = group["peak"] * self.plan.rate(state.progress.step)
        cores.adapt()
        total = torch.zeros((), device=device)
        for remaining in reversed(range(schedule.accumulate)):
            raw = next(raw_batches)
            seed_torch(int(raw.rng.integers(2**62)), device)
            with self.loss_of.no_sync() if remaining and self.ranks.count > 1 else nullcontext():
                loss = self.compiled(self.batches.finish(raw, device), self.precision) / schedule.accumulate
                state.scaler.scale(loss).backward()
            total += loss.detach()
        if schedule.clip_gradient:
            state.scaler.unscale_(state.optimiser)
            torch.nn.utils.clip_grad_norm_(state.learner.member.parameters(), schedule.clip_gradient, foreach=True)
        state.scaler.step(state.optimiser)
        state.scaler.update()
        state.optimiser.zero_grad()
        state.progress.step += 1
        return total

    def _without_compiling(self, error: Exception) -> Iterator[RawBatch]:
        """A network can fail to compile where a trivial one did not. Gives the batches from the failed step on."""
        if self.compiled is self.loss_of:
            raise error
        log.warning(f"{self.name}: torch.compile failed ({cause_of(error)}), so training runs without it.")
        self.compiled = self.loss_of
        self.state.optimiser.zero_grad()
        return self.raw_batches()

    def _validate(self, validator: Validator | None, loss_total: float) -> None:
        member, progress, plan = self.state.learner.member, self.state.progress, self.plan
        loss = loss_total / (progress.step - (progress.history[-1].step if progress.history else 0))
        result, measured = Validation(step=progress.step, loss=loss), ""
        if fitted := bool(validator) or progress.step == plan.steps:
            refit_batch_norms(member, self._images_for_statistics(), self.precision)
            self.ranks.agree_on_buffers(member)
        if validator:
            logits = validator.logits(member)
            self._require_finite(logits.sum())
            result = result.model_copy(update=validator.figures(logits))
            measured = f"val AUC {result.auc:.4f}, EER {result.eer:.2%}, {validator.metric} {result.metric:.4f}; "
        progress.history.append(result)
        if fitted and progress.best is result:
            self.state.best_weights = {name: value.to("cpu", copy=True) for name, value in member.state_dict().items()}
        log.info(
            f"{self.name}: epoch {progress.step / plan.steps_per_epoch:.1f}, step {progress.step}/{plan.steps}, "
            f"loss {loss:.4f}; {measured}{duration(progress.seconds / progress.step * (plan.steps - progress.step))} "
            "left"
        )

    def _images_for_statistics(self) -> Iterator[torch.Tensor]:
        count = min(math.ceil(STATISTICS_VIEWS / self.pass_size), MOST_STATISTICS_PASSES)
        for number in range(count):
            seed_torch(number, self.ranks.device)
            yield self.batches.finish(self.batches.gather(number, self.pass_size), self.ranks.device).images

    def _estimate(self, step_seconds: float, validator: Validator | None, faces_to_score: int) -> None:
        plan, done = self.plan, self.state.progress.step
        views = faces_to_score * self.batches.views.count
        views += validator.view_count * sum(step > done for step in plan.val_steps) if validator else 0
        steps = plan.steps - done + views * SCORING_COST[self.precision] / plan.schedule.batch_size
        log.info(f"{self.name}: estimated time {duration(steps * step_seconds)}, held-out scores included")

    def _finished_at(self) -> float:
        if self.ranks.device.type != "cpu":
            torch.accelerator.synchronize(self.ranks.device)
        return time.monotonic()

    def _is_sound(self, loss_total: torch.Tensor) -> bool:
        """A broken state must not replace the last good checkpoint."""
        sums = [loss_total, *(value.sum().float() for value in self.state.learner.state_dict().values())]
        return bool(torch.stack(sums).isfinite().all())

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise PadError(
                f"{self.name}: the loss or the scores turned NaN by step {self.state.progress.step}. Any earlier "
                f"checkpoint is kept. Go on with {change('schedule.precision', 'fp32')}, or start again with "
                f"{switch('force')} and {change('schedule.learning_rate', self.plan.schedule.learning_rate / 4)}."
            )

    def _worth_compiling(self) -> bool:
        if self.plan.schedule.compile != "auto":
            return self.plan.schedule.compile
        return self.plan.steps >= STEPS_WORTH_COMPILING and can_compile(self.ranks.device)
