// A hash table by address that is chained through its nodes, so that an insertion allocates nothing.
#pragma once

#include <utility>
#include <vector>

#include "base/hash.hpp"

namespace corral {

/// A Node has an `address` and a `next`.
template <class Node>
class AddressTable {
 public:
  /// Grows the table if it is getting full. Inserting works without, only slower.
  void make_room() {
    if (count_ >= buckets_.size()) grow();
  }

  void insert(Node& node) {
    link(node);
    ++count_;
  }

  Node* find(Address address) const {
    Node* node = buckets_[bucket_of(address)];
    while (node != nullptr && node->address != address) node = node->next;
    return node;
  }

  /// Removes and returns the node that starts at `address`, if there is one.
  Node* extract(Address address) {
    for (Node** link = &buckets_[bucket_of(address)]; *link != nullptr; link = &(*link)->next) {
      if (Node* node = *link; node->address == address) {
        *link = node->next;
        --count_;
        return node;
      }
    }
    return nullptr;
  }

 private:
  std::size_t bucket_of(Address address) const { return hash_address(address) >> shift_; }

  void link(Node& node) {
    Node*& head = buckets_[bucket_of(node.address)];
    node.next = head;
    head = &node;
  }

  [[gnu::noinline]] void grow() {
    std::vector<Node*> old(buckets_.size() * 2);
    old.swap(buckets_);
    --shift_;
    for (Node* node : old) {
      while (node != nullptr) link(*std::exchange(node, node->next));
    }
  }

  int shift_ = 64 - 4;
  std::vector<Node*> buckets_ = std::vector<Node*>(16);
  std::size_t count_ = 0;
};

}  // namespace corral
