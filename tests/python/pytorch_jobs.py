"""Jobs whose roles PyTorch can confirm: pytorch_jobs.py NAME [CHANGE]. A change is one of corral's pieces of advice,
followed to the letter. The last line of output has what PyTorch's own objects say."""

import gc
import io
import json
import os
import sys
import tempfile

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NAME, CHANGE = (sys.argv + [""])[1:3]
TIMES = float(os.environ.get("TIMES", 1))  # The batch.
kept, saved, losses = {}, {}, []


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.gate = nn.LayerNorm(width), nn.Linear(width, 2 * width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, rows):
        normed = self.norm(rows)
        return rows + self.down(nn.functional.silu(self.gate(normed)) * self.up(normed))


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(inplace=True),
                                  nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width))

    def forward(self, images):
        return torch.relu(images + self.body(images))


class Adapted(nn.Module):
    def __init__(self, frozen):
        super().__init__()
        self.frozen = frozen
        self.narrow, self.wide = nn.Linear(frozen.in_features, 8), nn.Linear(8, frozen.out_features)

    def forward(self, rows):
        return self.frozen(rows) + self.wide(self.narrow(rows))


class Model(nn.Module):
    def __init__(self, width=64, depth=12, kind=Layer):
        super().__init__()
        self.layers = nn.ModuleList(kind(width) for _ in range(depth))

    def forward(self, rows):
        for layer in self.layers:
            rows = checkpoint(layer, rows, use_reentrant=False) if CHANGE == "checkpointing" else layer(rows)
        return rows


def batch(*shape):
    return torch.randn(int(shape[0] * TIMES), *shape[1:], device=DEVICE)


def storages(tensors):
    local = [getattr(tensor, "_local_tensor", tensor) for tensor in tensors if tensor is not None]
    return {each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in local
            if each.device.type == DEVICE}


def counting():
    """Counts what one forward pass saves."""
    saved.clear()
    return torch.autograd.graph.saved_tensors_hooks(lambda each: (saved.update(storages([each])), each.detach())[1],
                                                    lambda each: each)


def train(model, *shape, optimizer=None, loss_of=lambda out: out.mean(), steps=3, counts=True):
    kept.update(model=model, optimizer=optimizer or torch.optim.Adam(model.parameters(), foreach=False))
    parts = 2 if CHANGE == "accumulation" else 1
    for _ in range(steps):
        kept["optimizer"].zero_grad()
        for _ in range(parts):
            with counting() if counts else torch.enable_grad():
                loss = loss_of(model(batch(shape[0] // parts, *shape[1:])))
            loss.backward()
        kept["optimizer"].step()
        losses.append(loss.item())


def plain():
    train(Model().to(DEVICE), 16384, 64, counts=not CHANGE)


def convolutions():
    train(Model(16, 12, Residual).to(DEVICE), 32, 16, 64, 64, counts=not CHANGE)


def momentum():
    model = Model().to(DEVICE)
    train(model, 16384, 64, optimizer=torch.optim.SGD(model.parameters(), 0.01, momentum=0.9))


def late():
    """All its tensors are small, and so many come first that they are no longer sampled."""
    rows = batch(64, 64)
    for _ in range(70000):
        rows + 1
    with torch.device("meta"):  # Its weights lead to no block, as with a model that is built on the CPU.
        Model()
    train(Model().to(DEVICE), 64, 64, steps=100)
    train(kept["model"], 512, 64, optimizer=kept["optimizer"])


def lora():
    model = Model().requires_grad_(False)
    for layer in model.layers:
        layer.up = Adapted(layer.up)
    train(model.to(DEVICE), 16384, 64)


def autocast():
    model = Model().to(DEVICE)
    model.forward = torch.autocast(DEVICE, torch.bfloat16)(model.forward)
    train(model, 8192, 64)


def compiled():
    train(torch.compile(Model(depth=3).to(DEVICE), backend=os.environ.get("BACKEND", "aot_eager")), 65536, 64)


def closure():
    """With no function that is called forward or closure."""
    weight = nn.Parameter(batch(64, 64))
    optimizer = torch.optim.SGD([weight], 0.01)

    def loss_of():
        rows = batch(16384, 64)
        for _ in range(12):
            rows = (rows @ weight).tanh()
        rows.mean().backward()

    for _ in range(3):
        optimizer.step(loss_of)


def cpu_first():
    kept["first"], small = batch(1), torch.ones(1, requires_grad=True)
    for _ in range(8000):
        (small * small).sum().backward()
    plain()


def normed():
    layers = [nn.utils.parametrizations.weight_norm(nn.Linear(1024, 1024)) for _ in range(16)]
    train(nn.Sequential(*layers).to(DEVICE), 8, 1024, counts=False)


def one_rank():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)


def ddp():
    one_rank()
    model = nn.parallel.DistributedDataParallel(Model(1024, 6).to(DEVICE), gradient_as_bucket_view=bool(CHANGE))
    train(model, 8, 1024, optimizer=torch.optim.SGD(model.parameters(), 0.01), counts=False)


def fsdp():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    one_rank()
    model, mesh = Model().to(DEVICE), init_device_mesh(DEVICE, (1,))
    for part in (*model.layers, model):
        fully_shard(part, mesh=mesh)
    train(model, 16384, 64)


def trainer():
    import transformers
    config = transformers.LlamaConfig(vocab_size=512, hidden_size=128, intermediate_size=512, num_hidden_layers=8,
                                      num_attention_heads=2, use_cache=False)
    with torch.device(DEVICE):
        model = transformers.LlamaForCausalLM(config)
    if CHANGE == "checkpointing":
        model.gradient_checkpointing_enable()

    class Counting(transformers.Trainer):
        def compute_loss(self, *arguments, **options):
            with torch.enable_grad() if CHANGE else counting():
                return super().compute_loss(*arguments, **options)

    size = int(16 * TIMES)
    arguments = transformers.TrainingArguments(tempfile.mkdtemp(), per_device_train_batch_size=size, max_steps=3,
                                               save_strategy="no", report_to=[], disable_tqdm=True)
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(512, (size, 256))]
    run = Counting(model=model, args=arguments, train_dataset=rows)
    run.train()
    kept.update(model=model, optimizer=run.optimizer)


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def training_step(self, *_):
            with counting():
                return self.model(batch(16384, 64)).mean()

        def configure_optimizers(self):
            return kept.setdefault("optimizer", torch.optim.Adam(self.parameters(), foreach=False))

        def teardown(self, stage):
            print(json.dumps(truth()), flush=True)
            os._exit(0)

        def on_train_end(self):
            self.teardown(None)

    module = Module()
    module.model = kept["model"] = Model()
    lightning.Trainer(max_steps=3, devices=1, logger=False, enable_checkpointing=False).fit(module, [[0]] * 3)


def inference():
    model = kept["model"] = Model().to(DEVICE)
    with torch.set_grad_enabled(CHANGE != "no-grad"):
        for _ in range(3):
            losses.append(model(batch(16384, 64)).mean().item())


def hoards():
    model, rows = kept.setdefault("model", Model(depth=1).to(DEVICE)), batch(4096, 64)
    with torch.no_grad():
        kept["outputs"] = [model(rows) for _ in range(100)]


def leaks():
    model = Model(depth=1).to(DEVICE)
    for step in range(40):
        train(model, 1024, 64, optimizer=kept.get("optimizer"), steps=1)
        kept["logged" if CHANGE else step] = batch(1024, 64)


def dies_of_a_leak():
    model = Model(depth=1).to(DEVICE)
    for step in range(60):
        train(model, 256, 64, optimizer=kept.get("optimizer"), steps=1)
        kept[step] = torch.empty(8 << 20, dtype=torch.uint8, device=DEVICE)


def wide():
    train(Model(1024, 2).to(DEVICE), 8, 1024)


def foreach():
    model = Model(1024, 6).to(DEVICE)
    train(model, 8, 1024, optimizer=torch.optim.Adam(model.parameters(), **{"fused" if CHANGE else "foreach": True}))


def late_zero_grad():
    model = kept["model"] = Model(768, 6).to(DEVICE)
    optimizer = kept["optimizer"] = torch.optim.Adam(model.parameters(), foreach=False)
    for _ in range(3):
        loss = model(batch(768, 768)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if CHANGE:
            optimizer.zero_grad(set_to_none=True)


def logits():
    head, labels = nn.Linear(64, 8192).to(DEVICE), torch.zeros(4096, dtype=torch.long, device=DEVICE)

    def loss_of(rows, labels=labels):
        return nn.functional.cross_entropy(head(rows), labels)

    def chunked(rows):
        return sum(checkpoint(loss_of, *part, use_reentrant=False) for part in zip(rows.chunk(8), labels.chunk(8)))

    train(Model(depth=2).to(DEVICE), 4096, 64, loss_of=chunked if CHANGE else loss_of, counts=False)


def resume():
    train(Model(768, 6).to(DEVICE), 8, 768, steps=1)
    file = io.BytesIO()
    torch.save({name: kept.pop(name).state_dict() for name in ("model", "optimizer")}, file)
    gc.collect()  # The first optimizer may be in a cycle.
    file.seek(0)
    loaded = torch.load(file, map_location="cpu" if CHANGE else DEVICE)
    model = Model(768, 6).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), foreach=False)
    model.load_state_dict(loaded["model"])
    optimizer.load_state_dict(loaded["optimizer"])
    train(model, 512, 768, optimizer=optimizer)


def streams():
    layer, rows, shared = nn.Linear(256, 256).to(DEVICE), batch(256, 256), torch.cuda.Stream()
    for _ in range(24):
        with torch.cuda.stream(shared if CHANGE else torch.cuda.Stream()), torch.no_grad():
            layer(rows)


def graphs():
    model, pool = Model(1024, 2).to(DEVICE).requires_grad_(False), torch.cuda.graph_pool_handle() if CHANGE else None
    for size in range(4096, 2048, -256):
        rows, graph = batch(size, 1024), torch.cuda.CUDAGraph()
        model(rows)
        with torch.cuda.graph(graph, pool=pool):
            kept[size] = graph, rows, model(rows).sum()
    torch.cuda.empty_cache()
    kept["graph-pool"] = sum(segment["total_size"] - segment["allocated_size"]
                             for segment in torch.cuda.memory_snapshot() if any(segment["segment_pool_id"]))


def truth():
    model, optimizer = kept.get("model", nn.Module()), kept.get("optimizer")
    weights = storages([*model.parameters(), *model.buffers()])
    states = [each for state in (optimizer.state.values() if optimizer else []) for each in state.values()]
    step = 512 if DEVICE == "cuda" else 1
    found = {"parameter": weights, "gradient": storages(each.grad for each in model.parameters()),
             "optimizer-state": storages(filter(torch.is_tensor, states)),
             "activation": {address: size for address, size in saved.items() if address not in weights}}
    return {"losses": losses, "graph-pool": kept.get("graph-pool"),
            **{role: sum(-(-size // step) * step for size in sizes.values()) for role, sizes in found.items()}}


torch.manual_seed(0)
globals()[NAME]()
print(json.dumps(truth()))
