"""The networks for text and speech."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Bert(nn.Module):
    def __init__(self) -> None:
        import transformers

        super().__init__()
        self.net = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is not None:
            return self.net(tokens, attention_mask=mask).last_hidden_state
        # Going through the parts keeps the library from making a mask, which slows the peer.
        return self.net.encoder(self.net.embeddings(tokens)).last_hidden_state


class LastHiddenState(nn.Module):
    """A model of the Transformers library, or its encoder, given its family and settings."""

    def __init__(self, family: str, **settings: object) -> None:
        import transformers

        super().__init__()
        config = transformers.AutoConfig.for_model(family, **settings)
        net = transformers.AutoModel.from_config(config)
        self.net = net.get_encoder() if config.is_encoder_decoder else net

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x).last_hidden_state


class Lstm(nn.Module):
    """Two bidirectional layers, and a score for each of 32 letters at each step."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(80, 256, num_layers=2, batch_first=True, bidirectional=True)
        self.letters = nn.Linear(512, 32)

    def forward(self, x: Tensor) -> Tensor:
        return self.letters(self.layers(x)[0])


class DecoderLayer(nn.Module):
    """Llama's layer for one new token: 16 heads of 64, which share four sets of keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(1024, eps=1e-5) for _ in range(2))
        self.qkv = nn.ModuleList(nn.Linear(1024, 64 * heads, bias=False) for heads in (16, 4, 4))
        self.mix = nn.Linear(1024, 1024, bias=False)
        self.gate, self.up = (nn.Linear(1024, 2816, bias=False) for _ in range(2))
        self.down = nn.Linear(2816, 1024, bias=False)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        frequencies = 1e4 ** (torch.arange(64, device=x.device) % 32 / -32)
        angles = keys.shape[2] * frequencies

        def rotated(y: Tensor) -> Tensor:
            turned = torch.cat([-y[..., 32:], y[..., :32]], dim=3)
            return y * angles.cos().to(y.dtype) + turned * angles.sin().to(y.dtype)

        y = self.norms[0](x)
        q, k, v = (linear(y).unflatten(2, (-1, 64)).transpose(1, 2) for linear in self.qkv)
        keys = torch.cat([keys, rotated(k).to(keys.dtype)], dim=2)
        values = torch.cat([values, v.to(values.dtype)], dim=2)
        y = functional.scaled_dot_product_attention(
            rotated(q), keys.to(x.dtype), values.to(x.dtype), enable_gqa=True
        )
        x = x + self.mix(y.transpose(1, 2).flatten(2))
        y = self.norms[1](x)
        return x + self.down(functional.silu(self.gate(y)) * self.up(y)), keys, values


class DecoderStep(nn.Module):
    """Takes a token's vector and each layer's keys and values, and gives those one longer."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(DecoderLayer() for _ in range(layers))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        x, caches = inputs[0], []
        for layer, keys, values in zip(self.layers, inputs[1::2], inputs[2::2], strict=True):
            x, *longer = layer(x, keys, values)
            caches += longer
        return (x, *caches)
