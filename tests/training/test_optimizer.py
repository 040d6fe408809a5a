"""The optimizer: parity with torch, sparse updates, loss scaling and exact resumption."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.nn import functional

from textlathe.runtime.device import DeviceContext
from textlathe.runtime.distributed import DistributedContext
from textlathe.training.config import TrainingConfig
from textlathe.training.optim.optimizer import Optimizer

VOCABULARY_SIZE = 200


class Trainer:
    """A small network with one parameter for each of LazyAdamW and Muon, and others for AdamW."""

    def __init__(self, dtype=torch.float32, sparse_gradient=False, **overrides):
        torch.manual_seed(0)
        self.embedding = nn.Embedding(VOCABULARY_SIZE, 16, sparse=sparse_gradient)
        self.hidden = nn.Linear(16, 16)
        self.network = nn.Sequential(self.embedding, self.hidden, nn.Tanh(), nn.Linear(16, 5))
        device = DeviceContext(torch.device("cpu"), dtype)
        self.optimizer = Optimizer(
            [(parameter, 1.0) for parameter in self.network.parameters()],
            TrainingConfig(learning_rate=0.01, muon_rate=0.02, weight_decay=0.1, **overrides),
            device,
            hidden_matrices=[self.hidden.weight],
            embedding_tables=[self.embedding.weight],
        )
        device.move_and_cast(self.network)

    def accumulate_batch(self, ids):
        loss = functional.cross_entropy(self.network(ids).float(), ids % 5)
        self.optimizer.accumulate_gradients(loss)

    def run_steps(self, steps):
        for step in steps:
            rng = torch.Generator().manual_seed(step)
            for ids in torch.randint(VOCABULARY_SIZE, (2, 24), generator=rng):
                self.accumulate_batch(ids)
            self.optimizer.step(0.01)

    def copy_weights(self):
        return nn.utils.parameters_to_vector(self.network.parameters()).detach()


@pytest.mark.parametrize("sparse_gradient", [False, True])
def test_steps_match_torch_adamw_with_clipping(sparse_gradient):
    torch.manual_seed(0)
    reference = nn.Sequential(nn.Embedding(100, 6), nn.Linear(6, 5))
    network = copy.deepcopy(reference)
    network[0].sparse = sparse_gradient
    config = TrainingConfig(weight_decay=0.1, decay_all=True, clip=0.5)
    device = DeviceContext(torch.device("cpu"), torch.float32)
    optimizer = Optimizer([(parameter, 1.0) for parameter in network.parameters()], config, device)
    adamw = torch.optim.AdamW(reference.parameters(), 0.05, config.betas, weight_decay=0.1)
    for step, batches in enumerate(torch.randint(100, (6, 2, 4))):
        for ids in batches:  # the shrinking loss leaves the later steps unclipped
            optimizer.accumulate_gradients(network(ids).square().mean() / 3**step)
            (reference(ids).square().mean() / 3**step).backward()
        optimizer.step(0.05)
        nn.utils.clip_grad_norm_(reference.parameters(), 0.5)
        adamw.step()
        adamw.zero_grad()
    torch.testing.assert_close(network.state_dict(), reference.state_dict())


@pytest.mark.parametrize("sparse_gradient", [False, True])
@pytest.mark.parametrize("sparse_updates", [False, True])
def test_sparse_updates_skip_rows_without_gradient(sparse_updates, sparse_gradient):
    trainer = Trainer(sparse_gradient=sparse_gradient, sparse_updates=sparse_updates)
    trainer.run_steps([0])  # gives some rows momentum
    table_before = trainer.embedding.weight.detach().clone()
    trainer.accumulate_batch(torch.tensor([3, 7, 7]))
    trainer.optimizer.step(0.01)
    changed_rows = (trainer.embedding.weight != table_before).any(dim=1).nonzero()[:, 0].tolist()
    assert changed_rows == ([3, 7] if sparse_updates else list(range(VOCABULARY_SIZE)))


@pytest.mark.parametrize("sparse_gradient", [False, True])
def test_sparse_updates_match_adamw_if_every_row_has_a_gradient(sparse_gradient):
    lazy = Trainer(sparse_gradient=sparse_gradient, sparse_updates=True, clip=0.01)
    reference = Trainer(clip=0.01)
    for trainer in (lazy, reference):
        for step in range(3):
            trainer.accumulate_batch(torch.arange(VOCABULARY_SIZE))
            trainer.accumulate_batch(torch.tensor([step, step, 9]))
            trainer.optimizer.step(0.01)
    torch.testing.assert_close(lazy.copy_weights(), reference.copy_weights())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_resuming_from_state_dict_is_exact(dtype):
    original = Trainer(dtype, sparse_updates=True)
    original.run_steps(range(3))
    file = io.BytesIO()
    torch.save(original.optimizer.state_dict(), file)
    file.seek(0)
    resumed = Trainer(dtype, sparse_updates=True)
    resumed.optimizer.load_state_dict(torch.load(file, weights_only=True))
    original.run_steps(range(3, 6))
    resumed.run_steps(range(3, 6))
    assert torch.equal(resumed.copy_weights(), original.copy_weights())


def test_float16_overflow_skips_step_and_halves_loss_scale():
    network = nn.Linear(2, 1, bias=False)
    device = DeviceContext(torch.device("cpu"), torch.float16)
    optimizer = Optimizer([(network.weight, 1.0)], TrainingConfig(), device)
    device.move_and_cast(network)
    was_updated = []
    for _ in range(4):  # the scaled gradient starts at 50 x 4,096, and float16 ends at 65,504
        weight_before = network.weight.clone()
        optimizer.accumulate_gradients(network(torch.tensor([50, 0]).half()).float().sum())
        optimizer.step(0.1)
        was_updated.append(not torch.equal(network.weight, weight_before))
    assert was_updated == [False, False, True, True]


@pytest.mark.parametrize("clip", [0, 1])
def test_overflow_in_one_gradient_skips_every_update_rule(clip):
    trainer = Trainer(torch.float16, sparse_gradient=True, sparse_updates=True, clip=clip)
    weights_before = trainer.copy_weights()
    trainer.accumulate_batch(torch.arange(24))
    trainer.hidden.weight.grad[0, 0] = torch.nan
    trainer.optimizer.step(0.01)
    assert torch.equal(trainer.copy_weights(), weights_before)
    trainer.run_steps([0])
    assert not torch.equal(trainer.copy_weights(), weights_before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_process_without_rows_applies_gradients_of_other_processes(dtype, monkeypatch):
    sender = Trainer(dtype, sparse_gradient=True, sparse_updates=True)
    receiver = Trainer(dtype, sparse_gradient=True, sparse_updates=True)
    sender.accumulate_batch(torch.arange(24))
    sent_tensors = []

    def all_reduce_sum(distributed, tensors):
        if distributed.is_main_process:
            sent_tensors.extend(tensors)
        else:
            for tensor in tensors:
                tensor += sent_tensors.pop(0)

    monkeypatch.setattr(DistributedContext, "all_reduce_sum", all_reduce_sum)
    sender.optimizer.all_reduce_gradients(DistributedContext(rank=0, world_size=2))
    receiver.optimizer.all_reduce_gradients(DistributedContext(rank=1, world_size=2))
    weights_before = receiver.copy_weights()
    sender.optimizer.step(0.01)
    receiver.optimizer.step(0.01)
    assert torch.equal(receiver.copy_weights(), sender.copy_weights())
    assert not torch.equal(receiver.copy_weights(), weights_before)
