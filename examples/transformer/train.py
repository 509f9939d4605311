"""Trains the model of transformer.c to fill gaps in poem.txt, and writes weights.bin. It needs PyTorch, and no GPU.

python train.py
"""

from pathlib import Path

import torch
from torch.nn import functional as F

VOCAB, CONTEXT, WIDTH, HIDDEN, HEADS, LAYERS = 128, 40, 64, 128, 4, 2
STEPS = 600
HERE = Path(__file__).parent


def matrix(rows, columns, deviation=0.08):
    return (deviation * torch.randn(rows, columns)).requires_grad_()


def norm(x):
    return F.rms_norm(x, [WIDTH], eps=1e-5)


def forward(weights, text):
    token, position, *layers, unembed = weights
    x = token[text] + position
    for first in range(0, len(layers), 4):
        qkv, project, up, down = layers[first : first + 4]
        q, k, v = F.linear(norm(x), qkv).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + F.linear(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2), project)
        x = x + F.linear(F.silu(F.linear(norm(x), up)), down)
    return F.linear(norm(x), unembed)


def train(poem):
    layer = [(3 * WIDTH, WIDTH), (WIDTH, WIDTH), (HIDDEN, WIDTH), (WIDTH, HIDDEN)]
    weights = [matrix(*shape) for shape in [(VOCAB, WIDTH), (CONTEXT, WIDTH), *layer * LAYERS, (VOCAB, WIDTH)]]
    optimiser = torch.optim.AdamW(weights)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.006, total_steps=STEPS, pct_start=0.1)
    for step in range(1, STEPS + 1):
        gaps = (poem >= ord("A")) & (torch.rand(poem.shape) < 0.6)
        loss = F.cross_entropy(forward(weights, poem.masked_fill(gaps, ord("_")))[gaps], poem[gaps])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    return [weight.detach() for weight in weights]


def quantised(weight):
    scale = weight.abs().max() / 127
    return scale.numpy().tobytes() + (weight / scale).round().to(torch.int8).numpy().tobytes()


if __name__ == "__main__":
    torch.manual_seed(0)
    lines = (HERE / "poem.txt").read_bytes().splitlines()
    poem = torch.tensor([list(line.ljust(CONTEXT, b"\0")) for line in lines])
    (HERE / "weights.bin").write_bytes(b"".join(map(quantised, train(poem))))
