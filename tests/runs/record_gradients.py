"""Run the command line, and save the gradients of its first step to the file $GRADIENTS."""

import os
from pathlib import Path

import torch

from textlathe.cli import main
from textlathe.training.optim.optimizer import Optimizer

GRADIENTS_PATH = Path(os.environ["GRADIENTS"])
original_step = Optimizer.step


def record_and_step(self, learning_rate):
    if os.environ.get("RANK", "0") == "0" and not GRADIENTS_PATH.exists():
        gradients = [parameter.grad for parameter in self.parameters]
        dense_gradients = [gradient.to_dense() for gradient in gradients if gradient is not None]
        torch.save(dense_gradients, GRADIENTS_PATH)
    original_step(self, learning_rate)


if __name__ == "__main__":
    Optimizer.step = record_and_step
    main()
