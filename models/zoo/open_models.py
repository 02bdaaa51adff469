"""Published architectures, as torchvision, timm and transformers define them."""

from collections.abc import Sequence
from dataclasses import replace

import timm
import torch
import transformers
from torch import Tensor, nn
from torchvision import models

from models.zoo.model import Model, image_feed, token_feed


class Select(nn.Module):
    """Returns one entry of a dict-like output."""

    def __init__(self, net: nn.Module, key: str) -> None:
        super().__init__()
        self.net = net
        self.key = key

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)[self.key]


class SelectText(Select):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:  # type: ignore[override]
        return self.net(input_ids=input_ids, attention_mask=attention_mask)[self.key]


class LstmTagger(nn.Module):
    def __init__(self, vocabulary: int, width: int, hidden: int, tags: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.lstm = nn.LSTM(width, hidden, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(2 * hidden, tags)

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(input_ids))[0])


def classifier(net: nn.Module, *, side: int = 224, dynamic_batch: bool = False) -> Model:
    if not dynamic_batch:
        return Model(net, image_feed, [(1, side, side)])
    axes = {"image": {0: "batch"}, "logits": {0: "batch"}}
    return Model(net, image_feed, [(1, side, side), (3, side, side)], dynamic_axes=axes)


def segmenter(net: nn.Module, sizes: Sequence[tuple[int, int, int]]) -> Model:
    axes = {0: "batch", 2: "height", 3: "width"}
    return Model(net, image_feed, sizes, dynamic_axes={"image": axes, "logits": axes})


def text_model(net: transformers.PreTrainedModel, output: str) -> Model:
    axes = {0: "batch", 1: "sequence"}
    return Model(
        SelectText(net, output),
        lambda batch, length: token_feed(net.config.vocab_size, batch, length),
        sizes=[(1, 128), (3, 37)],
        output=output,
        dynamic_axes=dict.fromkeys(("input_ids", "attention_mask", output), axes),
    )


def resnet50() -> Model:
    return classifier(models.resnet50())


def mobilenet_v2() -> Model:
    return classifier(models.mobilenet_v2(), dynamic_batch=True)


def efficientnet_b0() -> Model:
    return replace(classifier(models.efficientnet_b0()), gains={"classifier.1.weight": 3.0})


def shufflenet_v2_x1_0() -> Model:
    return classifier(models.shufflenet_v2_x1_0(), dynamic_batch=True)


def convnext_tiny() -> Model:
    return classifier(models.convnext_tiny())


def vit() -> Model:
    return classifier(timm.create_model("vit_small_patch16_224"))


def swin_t() -> Model:
    return classifier(models.swin_t())


def bert() -> Model:
    config = transformers.BertConfig(num_hidden_layers=4, attn_implementation="eager")
    return text_model(transformers.BertModel(config, add_pooling_layer=False), "last_hidden_state")


def gpt2() -> Model:
    config = transformers.GPT2Config(n_layer=4, vocab_size=8192, bos_token_id=0, eos_token_id=1, use_cache=False)
    model = text_model(transformers.GPT2LMHeadModel(config), "logits")
    # The token table stays tied to the head and so has a Linear's scale; match it.
    return replace(model, gains={"wpe.weight": config.n_embd**-0.5})


def llama() -> Model:
    config = transformers.LlamaConfig(
        vocab_size=8192,
        hidden_size=512,
        intermediate_size=1376,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        use_cache=False,
    )
    return text_model(transformers.LlamaForCausalLM(config), "logits")


def lraspp_mobilenet_v3_large() -> Model:
    net = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return segmenter(Select(net, "out"), [(1, 320, 320), (2, 200, 264)])


def lstm_tagger() -> Model:
    vocabulary = 8192
    axes = {0: "batch", 1: "sequence"}
    return Model(
        LstmTagger(vocabulary, width=128, hidden=256, tags=17),
        lambda batch, length: {"input_ids": torch.randint(vocabulary, (batch, length))},
        sizes=[(1, 64), (3, 37)],
        dynamic_axes={"input_ids": axes, "logits": axes},
        gains={"embed.weight": 2.0, "head.weight": 8.0},
    )
