import numpy as np
import torch
import transformers
from torch import nn

from textlathe import TextClassifier
from textlathe.classify.recipe import ClassifierRecipe
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.nn.encoders.bilstm import BiLSTMClassifier


def test_bilstm_recipe_has_the_documented_parameter_count():
    (member,) = ClassifierRecipe.read("bilstm").members
    with torch.device("meta"):
        head = nn.Linear(member.width, 20)
        network = BiLSTMClassifier(torch.empty(30522, 768), member.lstm_layers, member.width, head)
    trainable_weights = [weight for weight in network.parameters() if weight.requires_grad]
    assert sum(weight.numel() for weight in trainable_weights) == 7_394_708


def test_padded_batch_matches_torch_lstm_on_each_text():
    torch.manual_seed(0)
    network = BiLSTMClassifier(torch.randn(30, 6), 2, 5, nn.Linear(5, 3)).eval()
    backbone = network.body
    reference = nn.LSTM(6, 5, 2, bidirectional=True)
    reference.load_state_dict(
        {
            name.replace("l0", f"l{layer_index}") + suffix: weight
            for layers, suffix in ((backbone.forwards, ""), (backbone.backwards, "_reverse"))
            for layer_index, layer in enumerate(layers)
            for name, weight in layer.state_dict().items()
        }
    )
    token_ids = np.arange(1, 14)
    lengths = np.array([7, 1, 5])
    starts = np.cumsum(lengths) - lengths
    tokens = TokenizedBatch(token_ids, np.zeros_like(token_ids), lengths, starts, np.zeros(3, bool))
    for row_index, logits in enumerate(network(tokens)):
        hidden_states, _ = reference(backbone.norm(backbone.words[tokens.get_row(row_index)]))
        expected = network.head(backbone.hidden(hidden_states.mean(dim=0)).relu())
        torch.testing.assert_close(logits, expected)


def test_training_leaves_the_embeddings_unchanged(encoder_directory, make_dataset):
    settings = {"bilstm.width": 8, "bilstm.training.epochs": 1, "bilstm.engine": "torch"}
    classifier = TextClassifier(
        model="bilstm", encoder=encoder_directory, settings=settings, verbose=False
    )
    network = classifier.fit(*make_dataset(60)).classifier_.members["bilstm-tiny"].network
    encoder = transformers.AutoModel.from_pretrained(encoder_directory)
    assert torch.equal(network.body.words.cpu(), encoder.get_input_embeddings().weight)
