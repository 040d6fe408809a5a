"""Log training metrics to TensorBoard and, on request, to Weights & Biases."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from textlathe.errors import InputError
from textlathe.runtime.telemetry import disable_telemetry

LogFunction = Callable[[int, Mapping[str, float | str]], None]  # (step, values by name)


@dataclass(frozen=True)
class MetricsLogger:
    """The destinations of training metrics. Without a directory, nothing is logged."""

    directory: Path | None = None
    wandb_project: str | None = None

    def __post_init__(self) -> None:
        if self.wandb_project is not None and find_spec("wandb") is None:
            raise InputError("--wandb needs the wandb extra: pip install '.[wandb]' in a clone.")

    def create_child(self, name: str) -> MetricsLogger:
        """Return a logger that writes to the subdirectory called name."""
        return replace(self, directory=self.directory and self.directory / name)

    @contextmanager
    def open_run(self, config: Mapping[str, Any]) -> Iterator[LogFunction]:
        """Yield a log function. W&B receives config and numbers; strings stay on this machine."""
        with ExitStack() as exit_stack:
            summary_writer = None
            wandb_run = None
            if self.directory is not None:
                from torch.utils.tensorboard import SummaryWriter

                summary_writer = exit_stack.enter_context(SummaryWriter(str(self.directory)))
                if self.wandb_project is not None:
                    wandb_run = self._start_wandb_run(self.directory, config)
                    exit_stack.enter_context(wandb_run)

            def log_values(step: int, values: Mapping[str, float | str]) -> None:
                if summary_writer is None:
                    return
                scalars = {}
                for name, value in values.items():
                    if isinstance(value, str):
                        summary_writer.add_text(name, value, step)
                    else:
                        summary_writer.add_scalar(name, value, step)
                        scalars[name] = value
                if wandb_run is not None and scalars:
                    wandb_run.log(scalars, step=step)

            yield log_values

    def _start_wandb_run(self, directory: Path, config: Mapping[str, Any]) -> Any:
        disable_telemetry()
        import wandb

        # By default it uploads the console, which quotes texts, and a description of the machine.
        wandb_settings = wandb.Settings(
            console="off",
            host="",  # None would be replaced with the host name.
            save_code=False,
            disable_code=True,
            disable_git=True,
            x_disable_meta=True,
            x_disable_machine_info=True,
            x_disable_stats=True,
            x_save_requirements=False,
            quiet=True,
        )
        try:
            return wandb.init(
                project=self.wandb_project,
                name=directory.name,
                config=dict(config),
                dir=directory,
                settings=wandb_settings,
            )
        except wandb.Error as error:
            raise InputError(f"Weights & Biases did not start: {error}") from error


NULL_METRICS_LOGGER = MetricsLogger()
