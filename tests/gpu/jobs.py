"""Ordinary framework jobs. `jobs.py NAME` prints results that must not depend on whether corral is preloaded."""

import ctypes
import hashlib
import itertools
import os
import sys
import tempfile
import threading

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"


def show(array):
    print(hashlib.sha256(array.tobytes()).hexdigest())


def seeded_torch():
    import torch

    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    return torch


def network():
    torch = seeded_torch()
    layers = torch.nn
    model = layers.Sequential(layers.Conv2d(3, 16, 3), layers.ReLU(), layers.Flatten(), layers.Linear(16 * 30 * 30, 10))
    return model.cuda(), torch.randn(64, 3, 32, 32, device="cuda")


def stepper(model, optimizer):
    def step(images):
        optimizer.zero_grad(set_to_none=False)
        model(images).square().mean().backward()
        optimizer.step()

    return step


def train(wrap=lambda model: model, batches=None):
    torch = seeded_torch()
    model, images = network()
    step = stepper(wrap(model), torch.optim.SGD(model.parameters(), lr=1e-3))
    for batch in batches or [images] * 5:
        step(batch.cuda(non_blocking=True))
    show(model[3].weight.detach().cpu().numpy())


def pytorch():
    torch = seeded_torch()
    torch.cuda.set_device(0)
    train(batches=torch.utils.data.DataLoader(torch.randn(256, 3, 32, 32), 64, num_workers=2, pin_memory=True))


def pytorch_uncached():
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    train()


def graphs():
    torch = seeded_torch()
    model, images = network()
    step = stepper(model, torch.optim.SGD(model.parameters(), lr=1e-3))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        step(images)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(images)
    for _ in range(5):
        graph.replay()
    show(model[3].weight.detach().cpu().numpy())


def compiled():
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    train(seeded_torch().compile)


def compiled_with_graphs():
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch = seeded_torch()
    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 8)).cuda()
    fast = torch.compile(model, mode="reduce-overhead")
    for _ in range(5):
        model.zero_grad()
        fast(torch.randn(32, 256, device="cuda")).square().sum().backward()
    show(model[0].weight.grad.cpu().numpy())


def graph_nodes():
    """A graph whose allocation node is added by hand, and a trim of what it took."""
    from cuda.bindings import runtime

    def must(status, *results):
        assert status == 0, status
        return results[0] if results else None

    must(*runtime.cudaSetDevice(0))
    graph, node = must(*runtime.cudaGraphCreate(0)), runtime.cudaMemAllocNodeParams()
    node.bytesize = 256 << 20
    node.poolProps.allocType = runtime.cudaMemAllocationType.cudaMemAllocationTypePinned
    node.poolProps.location.type = runtime.cudaMemLocationType.cudaMemLocationTypeDevice
    allocation = must(*runtime.cudaGraphAddMemAllocNode(graph, None, 0, node))
    must(*runtime.cudaGraphAddMemFreeNode(graph, [allocation], 1, node.dptr))
    must(*runtime.cudaGraphLaunch(must(*runtime.cudaGraphInstantiate(graph, 0)), 0))
    must(*runtime.cudaDeviceSynchronize())
    must(*runtime.cudaDeviceGraphMemTrim(0))


def starved():
    """CuPy fails beside PyTorch's unused cache, and then follows the advice. It needs the whole GPU."""
    import cupy

    torch = seeded_torch()
    kept = torch.ones(1 << 20, device="cuda")
    cached = [torch.empty(1 << 30, dtype=torch.uint8, device="cuda") for _ in range(torch.cuda.mem_get_info()[0] >> 30)]
    del cached
    try:
        cupy.cuda.alloc(4 << 30)
    except MemoryError:
        reserved = torch.cuda.memory_reserved()
        torch.cuda.empty_cache()
        cupy.cuda.alloc(4 << 30)
        print(reserved - torch.cuda.memory_reserved())
    return kept


def nccl():
    torch = seeded_torch()
    torch.cuda.set_device(0)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["NCCL_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("nccl", f"file://{directory}/store", rank=0, world_size=1)
        train(torch.nn.parallel.DistributedDataParallel)
        torch.distributed.destroy_process_group()


def mixture():
    """Many of NVIDIA's libraries, at sizes that are no multiple of anything."""
    torch = seeded_torch()
    torch.use_deterministic_algorithms(False)
    layers = torch.nn
    for size in (37, 130, 257):
        matrix = torch.randn(size, size, device="cuda")
        sequence = torch.randn(size, 3, 40, device="cuda")
        with torch.no_grad():
            results = [matrix @ matrix, (matrix.half() @ matrix.half()).float(), torch.linalg.svdvals(matrix),
                       torch.linalg.inv(matrix), torch.fft.rfft2(matrix).abs(), matrix.sort().values,
                       torch.eye(size, device="cuda").to_sparse_csr() @ matrix, layers.LSTM(40, 33).cuda()(sequence)[0],
                       layers.TransformerEncoderLayer(40, 5, 77).cuda().eval()(sequence),
                       layers.Conv2d(1, 7, 3).cuda().half()(matrix.half()[None, None]).float()]
        for result in results:
            show(result.cpu().numpy())


def profiler():
    torch = seeded_torch()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        pytorch_uncached()
    print("saw kernels:", any(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events()))


def double_each(inbox, outbox):
    for tensor in iter(inbox.get, None):
        tensor *= 2
        outbox.put(tensor.sum().item())


def statistic(name):
    """None without corral."""
    value = ctypes.c_uint64()
    read = getattr(ctypes.CDLL(None), "corral_stat", None)
    return value.value if read and read(0, name.encode(), ctypes.byref(value)) == 0 else None


def shared_tensors():
    """After churn, PyTorch's segments of 20 MiB share chunks, so most of these are exported from inside one."""
    torch = seeded_torch()
    spawn = torch.multiprocessing.get_context("spawn")
    inbox, outbox = spawn.SimpleQueue(), spawn.SimpleQueue()
    child = spawn.Process(target=double_each, args=(inbox, outbox))
    child.start()
    torch.zeros(1, device="cuda")
    for size in itertools.islice(itertools.cycle(range(254, 32, -2)), 5000):
        for mebibytes in (size, 256):
            torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
            torch.cuda.empty_cache()
        if statistic("trappable_bytes.peak") != 0:
            break
    tensors = [torch.full((2 << 20,), index, device="cuda", dtype=torch.int32) for index in range(24)]
    torch.cuda.synchronize()
    for index, tensor in enumerate(tensors):
        inbox.put(tensor)
        assert outbox.get() == tensor.sum().item() == 2 * index * tensor.numel()
    inbox.put(None)
    child.join()
    print("exit", child.exitcode)


def cupy_libraries():
    """cuBLAS, cuFFT and cuSOLVER, with every array its own cudaMalloc."""
    import cupy
    import numpy

    cupy.cuda.set_allocator(None)
    matrix = cupy.asarray(numpy.random.default_rng(0).random((512, 512)))
    for _ in range(3):
        for result in (matrix @ matrix, cupy.fft.fft2(matrix), cupy.linalg.solve(matrix, matrix.T)):
            show(result.get())


def jax():
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.05"
    import jax
    import numpy

    assert jax.default_backend() == "gpu"
    show(numpy.asarray(jax.jit(lambda x: jax.numpy.sin(x) * x[::-1])(jax.numpy.arange(1e6))))


def numba():
    import numpy

    # Numba's CUDA target still uses names that NumPy 2.5 has dropped.
    for old, new in (("row_stack", "vstack"), ("trapz", "trapezoid"), ("in1d", "isin")):
        if not hasattr(numpy, old):
            setattr(numpy, old, getattr(numpy, new))
    from numba import cuda

    @cuda.jit
    def square(values):
        values[cuda.grid(1)] **= 2

    values = cuda.to_device(numpy.arange(1 << 16))
    square[256, 256](values)
    show(values.copy_to_host())


def stray_thread():
    torch = seeded_torch()
    torch.cuda.set_device(0)
    torch.ones(8, device="cuda").sum().item()

    def load_batch():
        print(torch.ones(8, device="cuda").sum().item(), "at line", sys._getframe().f_lineno)

    worker = threading.Thread(target=load_batch)
    worker.start()
    worker.join()


def accounting():
    """Prints what PyTorch's cache holds, and what corral says is requested, before and after its libraries run."""
    def show_figures():
        print(torch.cuda.memory_reserved(), statistic("requested_bytes.all.current"))

    torch = seeded_torch()
    tensors = [torch.empty(size << 10, device="cuda") for size in range(1, 9000, 300)]
    show_figures()
    model, images = network()
    model(images).sum().backward()
    show_figures()
    tensors.clear()
    torch.cuda.empty_cache()
    show_figures()


def tensors():
    """Prints the bytes in the tensors that outlive it."""
    global survivors
    torch = seeded_torch()
    model, images = network()
    stepper(model, torch.optim.Adam(model.parameters()))(images)
    survivors = model, images, [torch.empty(size << 12, device="cuda") for size in range(1, 9000, 300)][::2]
    torch.cuda.synchronize()
    print(torch.cuda.memory_allocated(), flush=True)
    ctypes.CDLL(None).corral_write_report()
    os._exit(0)


def peak_by_line():
    """Prints the ten lines with the most at the peak of PyTorch's own memory history, each after its bytes."""
    import collections

    import torch

    # corral names cuBLAS's workspaces, where the history gives them to whichever line came first.
    torch.nn.Linear(8, 8).cuda()(torch.ones(8, 8, device="cuda")).sum().backward()
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=1 << 20)
    layer = torch.nn.TransformerEncoderLayer(1024, 16, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 8).cuda()
    step = stepper(model, torch.optim.AdamW(model.parameters()))
    for _ in range(3):
        step(torch.randn(32, 512, 1024, device="cuda"))

    live, lines, peak = {}, collections.Counter(), collections.Counter()
    for event in torch.cuda.memory._snapshot()["device_traces"][0]:
        if event["action"] == "alloc":
            frame = next(iter(event["frames"]), None)
            live[event["addr"]] = frame and f"{frame['filename']}:{frame['line']}"
            lines[live[event["addr"]]] += event["size"]
            peak = max(peak, lines.copy(), key=collections.Counter.total)
        elif event["action"] == "free_requested":
            lines[live.pop(event["addr"])] -= event["size"]
    del peak[None]
    for line, size in peak.most_common(10):
        print(size, line)


def over_fraction():
    torch = seeded_torch()
    torch.cuda.set_per_process_memory_fraction(0.01)
    return [torch.empty(1 << 28, device="cuda") for _ in range(4)]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
