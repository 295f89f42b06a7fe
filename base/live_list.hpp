// A short list that is read without a lock. One that comes or goes during a reading may or may not be seen.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

namespace corral {

/// The items must outlive the list. Writers need a lock of their own.
template <class Item, std::size_t capacity>
class LiveList {
  using Place = std::atomic<Item*>;

 public:
  class Iterator {
   public:
    Iterator(const Place* first, const Place* last) : next_(first), last_(last) { ++*this; }
    bool operator!=(std::nullptr_t) const { return current_ != nullptr; }
    Item& operator*() const { return *current_; }
    void operator++() {
      current_ = nullptr;
      while (current_ == nullptr && next_ != last_) current_ = next_++->load(std::memory_order_acquire);
    }

   private:
    const Place *next_, *last_;
    Item* current_ = nullptr;
  };

  Iterator begin() const { return {places_.data(), places_.data() + used_.load(std::memory_order_acquire)}; }
  static std::nullptr_t end() { return nullptr; }
  std::size_t size() const { return size_; }
  bool full() const { return size_ == capacity; }

  /// Requires that it is not full.
  void add(Item& item) {
    const auto place = std::find(places_.begin(), places_.end(), nullptr);
    *place = &item;
    used_ = std::max<std::size_t>(used_, place - places_.begin() + 1);
    ++size_;
  }

  void remove(Item& item) {
    *std::find(places_.begin(), places_.end(), &item) = nullptr;
    --size_;
  }

 private:
  std::array<Place, capacity> places_{};
  std::atomic<std::size_t> used_{0};
  std::atomic<std::size_t> size_{0};
};

}  // namespace corral
