// Legacy IPC between real processes. The second process is the same scenario, given arguments.

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdio>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::ipc {

constexpr std::size_t small = 1000;
constexpr std::size_t large = 3 * mib + 8;
constexpr std::size_t handle_digits = 2 * sizeof(cudaIpcMemHandle_t);

bool is_second_process() { return !argument(0).empty(); }

/// The handle, in hexadecimal.
std::string exported(void* pointer) {
  cudaIpcMemHandle_t handle;
  must(cudaIpcGetMemHandle(&handle, pointer));
  std::string text;
  for (const char byte : handle.reserved) {
    text += "0123456789abcdef"[byte >> 4 & 15];
    text += "0123456789abcdef"[byte & 15];
  }
  return text;
}

cudaError_t try_open(std::string_view text, char*& block) {
  cudaIpcMemHandle_t handle{};
  for (std::size_t index = 0; index < text.size() / 2; ++index) {
    unsigned char byte = 0;
    std::from_chars(&text[2 * index], &text[2 * index] + 2, byte, 16);
    handle.reserved[index] = static_cast<char>(byte);
  }
  return cudaIpcOpenMemHandle(reinterpret_cast<void**>(&block), handle, cudaIpcMemLazyEnablePeerAccess);
}

char* opened(std::string_view text) {
  char* block = nullptr;
  must(try_open(text, block));
  return block;
}

/// Starts this executable again with these arguments, its standard output going to `output`.
pid_t start(std::vector<std::string> arguments, int output = STDOUT_FILENO) {
  arguments.insert(arguments.begin(), "scenarios");
  std::vector<char*> words(arguments.size() + 1);
  for (std::size_t index = 0; index < arguments.size(); ++index) words[index] = arguments[index].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t process = 0;
  must(posix_spawn(&process, "/proc/self/exe", &actions, nullptr, words.data(), environ));
  posix_spawn_file_actions_destroy(&actions);
  return process;
}

void run_importer(std::vector<std::string> arguments) {
  int status = -1;
  waitpid(start(std::move(arguments)), &status, 0);
  must(status);
}

void import_blocks() {
  int index = 0;
  for (const std::size_t bytes : {small, small, small, large, large, large}) {
    char* block = opened(argument(index++));
    tell("block " + std::to_string(index) + " arrives", holds(block, bytes, index));
    CUdeviceptr base = 0;
    must(cuMemGetAddressRange(&base, nullptr, address_of(block + bytes - 1)));
    tell("its range starts at it", base == address_of(block));
    if (bytes == small) tell("and has its size", has_range(block + 8, block, bytes));
    if (index > 1 && index != 4) show("a memset past its end", cudaMemset(block, 8, bytes + 1));
    if (index % 3 == 2) must(cudaMemset(block, 9, bytes));
  }
  must(cudaDeviceSynchronize());
}

void blocks_with_neighbours() {
  if (is_second_process()) return import_blocks();
  churn_until_shared();
  std::vector<std::string> arguments = {"parity/ipc"};
  std::vector<char*> blocks;
  for (const std::size_t bytes : {small, small, small, large, large, large}) {
    blocks.push_back(allocate_filled(bytes, blocks.size() + 1));
  }
  for (char* block : blocks) arguments.push_back(exported(block));
  run_importer(arguments);
  tell("the importer's writes arrive", holds(blocks[1], small, 9) && holds(blocks[4], large, 9));
  tell("neighbours intact", holds(blocks[0], small, 1) && holds(blocks[2], small, 3) && holds(blocks[3], large, 4) &&
                                holds(blocks[5], large, 6));
}

/// UCX and Open MPI send the handle with the pointer's offset from what cuMemGetAddressRange calls the base.
void interior_pointers() {
  if (is_second_process()) {
    for (const int first : {0, 2}) {
      char* base = opened(argument(first));
      const std::size_t offset = std::stoul(std::string(argument(first + 1)));
      tell("the importer gets the base", holds(base, 600, 2));
      tell("base plus offset is the message", holds(base + offset, 100, 7));
    }
    return;
  }
  churn_until_shared();
  std::vector<std::string> arguments = {"parity/ipc-interior"};
  for (const std::size_t bytes : {small, large}) {
    allocate_filled(bytes, 1);
    char* block = allocate_filled(bytes, 2);
    allocate_filled(bytes, 3);
    char* message = block + bytes - 200;
    must(cudaMemset(message, 7, 100));
    CUdeviceptr base = 0;
    must(cuMemGetAddressRange(&base, nullptr, address_of(message)));
    tell("an interior pointer has the block's handle", exported(message) == exported(block));
    arguments.push_back(exported(message));
    arguments.push_back(std::to_string(address_of(message) - base));
  }
  must(cudaDeviceSynchronize());
  run_importer(arguments);
}

void open_and_close() {
  char* neighbour = opened(argument(0));
  char* block = opened(argument(1));
  tell("a second open gives the same pointer", opened(argument(1)) == block);
  cudaIpcMemHandle_t handle;
  show("export of an imported block", cudaIpcGetMemHandle(&handle, block));
  show("free of an imported block", cudaFree(block));
  show("close of an interior pointer", cudaIpcCloseMemHandle(block + 8));
  show("close of a block of its own", cudaIpcCloseMemHandle(allocate(small)));
  show("first close", cudaIpcCloseMemHandle(block));
  tell("still readable", holds(block, small, 2));
  show("second close", cudaIpcCloseMemHandle(block));
  show("third close", cudaIpcCloseMemHandle(block));
  tell("the neighbour is still readable", holds(neighbour, small, 1));
  show("its close", cudaIpcCloseMemHandle(neighbour));
  tell("opens again", holds(opened(argument(1)), small, 2));
}

void open_counts() {
  if (is_second_process()) return open_and_close();
  char* neighbour = allocate_filled(small, 1);
  char* block = allocate_filled(small, 2);
  run_importer({"parity/ipc-open-counts", exported(neighbour), exported(block)});
}

void refusals() {
  allocate(small);
  char* block = allocate(small);
  char* imported = nullptr;
  cudaIpcMemHandle_t handle;
  show("open in the exporting process", try_open(exported(block), imported));
  show("open of zeros", try_open("", imported));
  show("open of a text tag", try_open("68656c6c6f", imported));
  show("export into null", cuIpcGetMemHandle(nullptr, address_of(block)));
  show("export past the end", cudaIpcGetMemHandle(&handle, block + small + 4));
  std::thread([&] {
    CUipcMemHandle driver_handle;
    show("export with no current context", cuIpcGetMemHandle(&driver_handle, address_of(block)));
  }).join();
  must(cudaFree(block));
  show("export after the free", cudaIpcGetMemHandle(&handle, block));
  show("synchronize", cudaDeviceSynchronize());
}

/// CUDA leaves open what a stale handle gives, so only the importer's health after trying one is shown.
void export_after_free() {
  if (is_second_process()) {
    char* stale = nullptr;
    if (try_open(argument(0), stale) == cudaSuccess) must(cudaIpcCloseMemHandle(stale));
    show("synchronize after trying a stale handle", cudaDeviceSynchronize());
    tell("the new small block arrives", holds(opened(argument(1)), small, 2));
    tell("the new large block arrives", holds(opened(argument(2)), large, 2));
    return;
  }
  allocate(small);
  char* old_small = allocate_filled(small, 1);
  char* old_large = allocate_filled(large, 1);
  exported(old_small);
  const std::string stale_large = exported(old_large);
  must(cudaFree(old_small));
  must(cudaFree(old_large));
  run_importer(
      {"parity/ipc-after-free", stale_large, exported(allocate_filled(small, 2)), exported(allocate_filled(large, 2))});
}

void exporter_dies() {
  if (is_second_process()) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    allocate(small);
    std::fputs(exported(allocate_filled(small, 2)).c_str(), stdout);
    for (;;) pause();
  }
  int ends[2];
  must(pipe(ends));
  const pid_t exporter = start({"parity/ipc-exporter-dies", "exporter"}, ends[1]);
  close(ends[1]);
  std::string handle(handle_digits, '0');
  must(read(ends[0], handle.data(), handle.size()) != handle_digits);
  char* block = opened(handle);
  tell("arrives", holds(block, small, 2));
  kill(exporter, SIGKILL);
  waitpid(exporter, nullptr, 0);
  tell("readable after the exporter's death", holds(block, small, 2));
  show("close", cudaIpcCloseMemHandle(block));
  tell("a new open is refused", try_open(handle, block) != cudaSuccess);
  tell("own memory works", holds(allocate_filled(small, 3), small, 3));
}

const Registration registrations[] = {
    {"parity/ipc", blocks_with_neighbours},       {"parity/ipc-interior", interior_pointers},
    {"parity/ipc-open-counts", open_counts},      {"parity/ipc-refusals", refusals},
    {"parity/ipc-after-free", export_after_free}, {"parity/ipc-exporter-dies", exporter_dies},
};

}  // namespace scenario::parity::ipc
