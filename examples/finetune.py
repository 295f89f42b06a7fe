"""A small PyTorch training job, for the pages on the ledger and on leaks."""

import argparse

import torch


def train(steps: int, keep_outputs: bool) -> None:
    layer = torch.nn.TransformerEncoderLayer(1024, 16, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 8).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    history = []
    for _ in range(steps):
        batch = torch.randn(16, 512, 1024, device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            output = model(batch)
        errors = (output - batch).square()
        errors.mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        history.append(errors.detach() if keep_outputs else errors.mean().item())
    print(f"{len(history)} steps, at most {torch.cuda.max_memory_allocated()} bytes of tensors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--keep-outputs", action="store_true", help="leak a tensor in each step")
    options = parser.parse_args()
    train(options.steps, options.keep_outputs)
