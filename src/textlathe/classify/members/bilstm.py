"""The `bilstm` member: a BiLSTM on the frozen token embeddings of a pretrained encoder."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from textlathe.classify.members.base import FitContext, Fitted
from textlathe.classify.members.capabilities import Capabilities
from textlathe.classify.members.fine_tuning import FineTunedMember
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.stages import PlanRequest, PlanStage, create_fixed_stage
from textlathe.runtime.allocator import suspend_mmap_allocation
from textlathe.runtime.cost_model import TransformerSize
from textlathe.training.config import TrainingConfig

# A layer has 2 directions x 4 gates x 3 square matrices (two for its input, one for its state),
# and each weight costs 2 FLOPs for each token.
_FLOPS_PER_SQUARED_WIDTH = 2 * 4 * 3 * 2
# The LSTM runs in float32, which is at worst this much slower than the device's best precision.
_FLOAT32_SLOWDOWN = 3


class BiLSTMTrainingConfig(TrainingConfig):
    """The defaults for a network that is trained from random weights."""

    epochs: PositiveFloat = 6
    patience: PositiveInt = 4
    step_rows: PositiveInt = 16
    batch_tokens: PositiveInt = 4096
    learning_rate: PositiveFloat = 1e-3
    precision: Literal["float32"] = "float32"


class BiLSTMMember(FineTunedMember):
    """A recurrent network that takes only the tokenizer and the embeddings from `encoder`.

    Attributes:
        lstm_layers: The number of bidirectional layers.
        width: The hidden size of each direction.
    """

    kind = "bilstm"
    capabilities = Capabilities(
        supports_weights=True,
        needs_torch=True,
        backbone="encoder",
        is_distributed=True,
        reserves_budget=True,
    )

    lstm_layers: PositiveInt = 2
    width: PositiveInt = 384
    dropout: float = Field(default=0.3, ge=0, lt=1)
    head_rate_scale: PositiveFloat = 1
    training: BiLSTMTrainingConfig = BiLSTMTrainingConfig()

    def get_size(self, context: PlanningContext) -> TransformerSize:
        return TransformerSize(self.lstm_layers, self.width)

    def estimate_forward_seconds(self, context: PlanningContext) -> float:
        token_count = context.dataset.compute_mean_tokens(self.max_tokens * self.windows)
        flops = token_count * self.lstm_layers * _FLOPS_PER_SQUARED_WIDTH * self.width**2
        return flops * _FLOAT32_SLOWDOWN * context.operation_costs.seconds_per_matmul_flop

    def fit(self, context: FitContext) -> Fitted:
        from torch import nn

        from textlathe.classify.members.objective import SupervisedObjective
        from textlathe.nn.encoders.bilstm import BiLSTMClassifier
        from textlathe.nn.pretrained import load_backbone

        encoder = self.open_encoder(context)
        tokenizer = encoder.tokenizer
        backbone = load_backbone(encoder.specification, self.layers)
        token_embeddings = backbone.get_input_embeddings().weight.detach()
        del backbone  # frees the encoder's layers
        row_indices = context.splits.select_rows(self.rows)
        tokens = tokenizer(context.texts.take(row_indices))
        # oneDNN's LSTM allocates a new workspace of tens of megabytes in each call.
        with context.device.fork_rng(context.seed), suspend_mmap_allocation():
            head = nn.Linear(self.width, context.task.output_size)
            network = BiLSTMClassifier(token_embeddings, self.lstm_layers, self.width, head)
            objective = SupervisedObjective(
                network, tokens, row_indices, self.training, self.label_smoothing, context
            )
            return self.fine_tune(objective, network.body.words, tokenizer, context)

    @classmethod
    def build_stages(cls, request: PlanRequest) -> list[PlanStage]:
        """Declare one stage, on the first requested encoder or else the catalog's smallest."""
        catalog_encoders = request.select_catalog_encoders("fine_tuning")
        if request.requested_encoders:
            encoder = request.requested_encoders[0]
        elif catalog_encoders:
            encoder = catalog_encoders[-1]
        else:
            return []
        budget_fraction = request.context.policy.bilstm.budget_fraction
        reason = f"--model names {cls.kind}."
        return [create_fixed_stage(cls(encoder=encoder), reason, budget_fraction)]
