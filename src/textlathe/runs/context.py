"""The services that one training run passes to the code that trains."""

from dataclasses import dataclass, field
from typing import Self

from textlathe.runs.run_state import RunState
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.distributed import SINGLE_PROCESS, DistributedContext
from textlathe.runtime.metrics_logger import NULL_METRICS_LOGGER, MetricsLogger
from textlathe.runtime.time_budget import TimeBudget


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """The environment of a run. The defaults describe one process that writes no files.

    Attributes:
        budget: The time that the run has used and has left.
        logger: Receives messages and progress, and collects the warnings for the report.
        distributed: The rank of this process among those that torchrun started.
        metrics_logger: Receives training curves.
        run_state: The decisions that a resumed run repeats. Its directory holds the checkpoints.
    """

    budget: TimeBudget
    logger: ProgressLogger
    distributed: DistributedContext = SINGLE_PROCESS
    metrics_logger: MetricsLogger = NULL_METRICS_LOGGER
    run_state: RunState = field(default_factory=RunState)

    @classmethod
    def from_environment(cls, budget: TimeBudget) -> Self:
        """Return the context of a process that torchrun may have started. Only rank 0 logs."""
        distributed = DistributedContext.from_environment()
        logger = ProgressLogger(verbose=distributed.is_main_process)
        return cls(budget=budget, logger=logger, distributed=distributed)
