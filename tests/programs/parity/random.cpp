// Seeded random calls with checked contents: `parity/random [SEED]` on one thread, `stress THREADS CALLS` on many.

#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::random_calls {

std::uint64_t number_argument(int index, std::uint64_t fallback) {
  const std::string_view text = argument(index);
  std::from_chars(text.data(), text.data() + text.size(), fallback);
  return fallback;
}

/// Its own generator, since the standard's distributions differ between libraries.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::size_t below(std::size_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (state_ >> 33) % limit;
  }

  /// Every magnitude up to two to the power of `bits` is as likely as any other.
  std::size_t size(std::size_t bits) { return 1 + below(std::size_t{2} << below(bits)); }

 private:
  std::uint64_t state_;
};

/// Every byte is `value`, once its user's stream has caught up.
struct Block {
  char* start;
  std::size_t bytes;
  unsigned char value;
};

/// Blocks that one thread leaves for another to use and free.
struct Exchange {
  std::mutex lock;
  std::vector<Block> blocks;
};

/// One thread's calls, all on a stream of its own. Wrong contents or a failed call end the program.
class Caller {
 public:
  Caller(std::uint64_t seed, std::size_t size_bits, Exchange& exchange)
      : dice_(seed), size_bits_(size_bits), exchange_(exchange) {}

  std::uint64_t calls() const { return calls_; }
  std::size_t bytes_checked() const { return bytes_checked_; }

  void step() {
    if (blocks_.size() < 2 || (blocks_.size() < most_blocks && dice_.below(3) == 0)) return add();
    std::swap(blocks_[dice_.below(blocks_.size())], blocks_.back());
    constexpr void (Caller::*actions[])() = {
        &Caller::free_checked, &Caller::free_while_in_use, &Caller::free_on_stream, &Caller::refill, &Caller::copy,
        &Caller::query,        &Caller::use_event,         &Caller::trade};
    (this->*actions[dice_.below(std::size(actions))])();
  }

  void finish() {
    while (!blocks_.empty()) free_checked();
    call(cudaStreamSynchronize(stream_));
    call(cudaStreamDestroy(stream_));
  }

  void adopt(const std::vector<Block>& blocks) { blocks_.insert(blocks_.end(), blocks.begin(), blocks.end()); }

 private:
  static constexpr std::size_t most_blocks = 48;
  static constexpr std::size_t most_exchanged = 8;
  static constexpr std::size_t rare_size_bits = 22;

  void call(int status, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    ++calls_;
    must(status, file, line);
  }

  static void expect(bool condition, const char* complaint) {
    if (condition) return;
    std::puts(complaint);
    std::_Exit(1);
  }

  // Each action works on the last block.

  void add() {
    std::size_t bytes = dice_.size(dice_.below(64) == 0 ? rare_size_bits : size_bits_);
    void* start = nullptr;
    if (dice_.below(8) == 0) {
      constexpr std::size_t rows = 3;
      std::size_t pitch = 0;
      call(cudaMallocPitch(&start, &pitch, bytes / rows + 1, rows));
      bytes = pitch * rows;
    } else {
      call(cudaMalloc(&start, bytes));
    }
    expect(address_of(start) % 512 == 0, "a block is misaligned");
    blocks_.push_back({static_cast<char*>(start), bytes, 0});
    refill();
  }

  void refill() {
    Block& block = blocks_.back();
    block.value = dice_.below(256);
    call(dice_.below(2) == 0 ? launch_fill(block.start, block.bytes, block.value, 0, stream_)
                             : cudaMemsetAsync(block.start, block.value, block.bytes, stream_));
  }

  void copy() {
    Block* to = &blocks_.back();
    Block* from = &blocks_.front();
    if (to->bytes > from->bytes) std::swap(to, from);
    call(cudaMemcpyAsync(to->start, from->start + from->bytes - to->bytes, to->bytes, cudaMemcpyDeviceToDevice,
                         stream_));
    to->value = from->value;
  }

  void check() {
    const Block& block = blocks_.back();
    received_.resize(block.bytes);
    call(cudaMemcpyAsync(received_.data(), block.start, block.bytes, cudaMemcpyDeviceToHost, stream_));
    call(cudaStreamSynchronize(stream_));
    expect(received_[0] == block.value && std::memcmp(received_.data(), received_.data() + 1, block.bytes - 1) == 0,
           "a block has the wrong contents");
    bytes_checked_ += block.bytes;
  }

  void query() {
    const Block& block = blocks_.back();
    expect(has_range(block.start + dice_.below(block.bytes), block.start, block.bytes), "a block has the wrong range");
    expect(cudaFree(block.start + 1) == cudaErrorInvalidValue, "an interior free was not refused");
    calls_ += 2;
  }

  void use_event() {
    cudaEvent_t event = nullptr;
    call(cudaEventCreate(&event));
    call(cudaEventRecord(event, stream_));
    call(cudaEventSynchronize(event));
    call(cudaEventDestroy(event));
  }

  void free_checked() {
    check();
    call(cudaFree(blocks_.back().start));
    blocks_.pop_back();
  }

  void free_while_in_use() {
    start_late_write();
    call(cudaFree(blocks_.back().start));
    blocks_.pop_back();
  }

  void free_on_stream() {
    start_late_write();
    call(cudaFreeAsync(blocks_.back().start, stream_));
    blocks_.pop_back();
  }

  /// Seldom really late, since every free in the process then waits.
  void start_late_write() {
    const Block& block = blocks_.back();
    call(launch_fill(block.start, block.bytes, ~block.value, dice_.below(128) == 0 ? 1 : 0, stream_));
  }

  void trade() {
    check();
    const std::lock_guard held(exchange_.lock);
    if (exchange_.blocks.size() < most_exchanged) {
      exchange_.blocks.push_back(blocks_.back());
      blocks_.pop_back();
    } else {
      std::swap(blocks_.back(), exchange_.blocks[dice_.below(most_exchanged)]);
    }
  }

  Dice dice_;
  std::size_t size_bits_;
  Exchange& exchange_;
  cudaStream_t stream_ = independent_stream();
  std::vector<Block> blocks_;
  std::vector<unsigned char> received_;
  std::uint64_t calls_ = 0;
  std::size_t bytes_checked_ = 0;
};

void sequence() {
  Exchange exchange;
  Caller caller(number_argument(0, 1), 23, exchange);
  for (int step = 0; step < 1500; ++step) caller.step();
  caller.adopt(exchange.blocks);
  caller.finish();
  show("calls", static_cast<long long>(caller.calls()));
  show("bytes checked", static_cast<long long>(caller.bytes_checked()));
}

void stress() {
  std::vector<std::thread> threads(number_argument(0, 4));
  const std::uint64_t calls = number_argument(1, 20'000);
  must(cudaSetDevice(0));
  Exchange exchange;
  for (std::size_t index = 0; index < threads.size(); ++index) {
    threads[index] = std::thread([&, index] {
      must(cudaSetDevice(0));
      Caller caller(index, 14, exchange);
      while (caller.calls() < calls / threads.size()) caller.step();
      caller.finish();
    });
  }
  for (std::thread& thread : threads) thread.join();
  Caller last(0, 0, exchange);
  last.adopt(exchange.blocks);
  last.finish();
  std::puts("ok");
}

const Registration registrations[] = {{"parity/random", sequence}, {"stress", stress}};

}  // namespace scenario::parity::random_calls
