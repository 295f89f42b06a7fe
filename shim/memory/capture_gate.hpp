// Keeps corral's context-wide calls and the program's graph captures apart: such a call, from any thread and in any
// mode, would end a capture.
#pragma once

#include <cuda.h>

#include <atomic>
#include <mutex>
#include <vector>

namespace corral {

class CaptureGate {
 public:
  /// While one that is true exists, no capture is on and none can begin. Hold it only over calls that do not wait.
  class Pass {
   public:
    explicit Pass(CaptureGate& gate) : gate_(gate), open_(!gate.capturing()) {
      if (open_ && gate.state_.fetch_add(1, std::memory_order_acquire) >= one_capture) leave();
    }
    ~Pass() {
      if (open_) leave();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    explicit operator bool() const { return open_; }

   private:
    void leave() {
      gate_.state_.fetch_sub(1, std::memory_order_release);
      open_ = false;
    }

    CaptureGate& gate_;
    bool open_;
  };

  struct Capture {
    CUstream stream;
    int tid;  ///< For a thread's own default stream, whose handle is the same in all; else 0.
    CUcontext context;
  };

  bool capturing() const { return state_.load(std::memory_order_acquire) >= one_capture; }

  /// Before the driver is asked to begin a capture. Returns once the passes given out are back.
  void close(const Capture& capture);

  /// The stream's capture is over, or never began. Harmless if it had none.
  void open(CUstream stream, int tid);

  bool has(CUstream stream);

  /// Captures end with their context.
  void open_all_of(CUcontext context);

 private:
  static constexpr std::uint64_t one_capture = 1ULL << 32;

  alignas(64) std::atomic<std::uint64_t> state_{0};  // Captures in the upper half, passes in the lower.
  std::mutex mutex_;
  std::vector<Capture> captures_;
};

}  // namespace corral
