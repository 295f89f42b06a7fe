#include "shim/ledger/roles.hpp"

namespace corral {

using report::Role;

void Roles::link(Block& block, Block& list) {
  block.previous->next = block.next;
  block.next->previous = block.previous;
  block.next = &list;
  block.previous = std::exchange(list.previous, &block);
  block.previous->next = &block;
}

Roles::Block& Roles::list_of(const Block& block) {
  return lists_[static_cast<std::size_t>(block.role == Role::temporary ? block.pass : Pass::none)];
}

void Roles::add(Block& block, const pool::Event& event, Intent intent, Passage passage) {
  block = {&block,         &block,    event.tag.stack, sites_.peaks(), event.size,
           passage.number, ++serial_, intent.role,     intent.pass};
  link(block, list_of(block));
  taken_by(block.role).rise(block.size);
  total_ += block.size;
  if (block.role == Role::parameter) largest_weight_ = std::max(largest_weight_, block.size);
  // By the end of a backward pass, or where the activations are computed weights, its temporaries are of weights.
  const Bytes activations = taken_by(Role::activation).bytes;
  // So is one that no block of the forward pass was as large as, and a weight is. Pools round by up to a MiB.
  const bool is_weights = block.size > largest_in_forward_ && block.size <= largest_weight_ + MiB;
  const bool has_batch =
      intent.pass == Pass::forward || (intent.pass == Pass::backward && !is_weights &&
                                       activations > most_activations_ / 4 && scaling_ > activations / 4);
  set_scales(block, block.role == Role::temporary && has_batch && !intent.is_weight_sized);
  if (intent.pass == Pass::optimizer && std::exchange(latest_step_, passage.number) != passage.number)
    ++highs_.optimizer_steps;
  note_highs(intent.pass, intent.pass == Pass::none && block.role == Role::other ? block.size : 0);

  // Nothing shows where one forward pass ends, if the next follows at once. So only its latest blocks count as
  // temporaries, until their frees tell.
  constexpr std::uint16_t latest = 16;
  Block& forward = lists_[static_cast<std::size_t>(Pass::forward)];
  while (forward.next != &forward && static_cast<std::uint16_t>(serial_ - forward.next->serial) >= latest)
    recast(*forward.next, Role::other);
}

void Roles::remove(Block& block, Passage passage) {
  const bool is_within_pass = block.pass == Pass::forward && block.passage == passage.number;
  leave_peak(block, block.role == Role::other && is_within_pass ? Role::temporary : block.role);
  Block no_list;
  link(block, no_list);
  set_scales(block, false);
  taken_by(std::exchange(block.role, Role::none)).fall(block.size);
  total_ -= block.size;
}

void Roles::learn(Block& block, News news, Passage passage) {
  const bool is_open = block.role == Role::temporary || block.role == Role::other;
  switch (news) {
    case News::parameter:
      largest_weight_ = std::max(largest_weight_, block.size);
      return recast(block, Role::parameter);
    case News::optimizer_state:
      if (is_open) recast(block, Role::optimizer_state);
      return;
    case News::gradient:
      if (is_open && block.pass == Pass::backward) recast(block, Role::gradient);
      return;
    case News::computed:
      // No optimizer's own work has a backward pass, but that of a closure that it calls does.
      if (block.passage != passage.number ||
          !(block.role == Role::other ? block.pass == Pass::none : is_open && block.pass == Pass::optimizer))
        return;
      block.pass = Pass::forward;
      set_scales(block, true);
      note_highs(block.pass, 0);
      return recast(block, Role::temporary);
    case News::saved:
    case News::saved_result:
      // An input is the program's own, and may be a view of a whole data set.
      if (is_open && (block.pass != Pass::none || news == News::saved_result)) recast(block, Role::activation);
      most_activations_ = std::max(most_activations_, taken_by(Role::activation).bytes);
      return;
    case News::spent:
      if (block.role != Role::activation) return;
      leave_peak(block, block.role);
      block.passage = 0;
      return recast(block, Role::other);
  }
}

void Roles::end(Passage passage) {
  constexpr std::array survivors{Role::other, Role::other, Role::gradient, Role::optimizer_state};
  const Pass pass = passage.pass == Pass::none ? Pass::forward : passage.pass;
  Block& list = lists_[static_cast<std::size_t>(pass)];
  for (Block* next = list.next; next != &list;) {
    Block& block = *std::exchange(next, next->next);
    if (passage.number == 0 || block.passage == passage.number)
      recast(block, survivors[static_cast<std::size_t>(pass)]);
  }
}

void Roles::set_backward(bool is_under_way) {
  is_in_backward_ = is_under_way;
  if (is_under_way) {
    ++highs_.backward_passes;
    activations_before_backward_ = taken_by(Role::activation).bytes;
    return;
  }
  end({Pass::backward});
  // One that keeps its graph, as for a second derivative, ends no step.
  if (taken_by(Role::activation).bytes <= activations_before_backward_ / 2)
    steps_at_ = {steps_at_[1], steps_at_[2], sites_.course->progress.now()};
}

void Roles::recast(Block& block, Role role) {
  taken_by(std::exchange(block.role, role)).fall(block.size);
  taken_by(role).rise(block.size);
  link(block, list_of(block));
  if (role == Role::parameter || role == Role::gradient) set_scales(block, false);
}

void Roles::set_scales(Block& block, bool scales) {
  if (scales && block.pass == Pass::forward) largest_in_forward_ = std::max(largest_in_forward_, block.size);
  if (std::exchange(block.scales, scales) != scales) scaling_ += scales ? block.size : -block.size;
}

void Roles::leave_peak(Block& block, Role role) {
  const std::uint32_t peaks = sites_.peaks();
  if (std::exchange(block.born, peaks) == peaks) return;
  if (std::exchange(peak_, peaks) != peaks) {
    gone_.clear();
    used_activations_ = 0;
  }
  gone_.push_back({block.stack, role, block.size});
  if (role == Role::activation && is_in_backward_) used_activations_ += block.size;
}

void Roles::note_highs(Pass pass, Bytes in_doubt) {
  Bytes& high = pass == Pass::optimizer ? highs_.optimizer : pass == Pass::backward ? highs_.backward : highs_.forward;
  high = std::max(high, total_);
  if (pass == Pass::forward)
    highs_.gradients_in_forward = std::max(highs_.gradients_in_forward, taken_by(Role::gradient).bytes);
  highs_.without_batch = std::max(highs_.without_batch, total_ - scaling_ - in_doubt);
  if (scaling_ < highs_.batch || in_doubt > 0) return;
  highs_.beside_batch = std::max(scaling_ == highs_.batch ? highs_.beside_batch : 0, total_ - scaling_);
  highs_.batch = scaling_;
}

void Roles::note_graph_growth(std::uint64_t capture, Bytes size) {
  if (std::exchange(capture_, capture) != capture) in_capture_ = 0;
  highs_.one_graph = std::max(highs_.one_graph, in_capture_ += size);
}

std::vector<Roles::Part> Roles::parts(report::Moment moment) const {
  const bool at_peak = moment == report::Moment::peak;
  std::vector<Part> parts = at_peak && peak_ == sites_.peaks() ? gone_ : std::vector<Part>();
  for (const Block& list : lists_) {
    for (const Block* block = list.next; block != &list; block = block->next) {
      if (!at_peak || block->born != sites_.peaks()) parts.push_back({block->stack, block->role, block->size});
    }
  }
  return parts;
}

std::optional<report::Highs> Roles::highs() const {
  if (highs_.forward + highs_.backward + highs_.optimizer == 0) return std::nullopt;
  report::Highs highs = highs_;
  for (const Part& part : parts(report::Moment::peak))
    highs.unused_activations += part.role == Role::activation ? part.size : 0;
  highs.unused_activations -= peak_ == sites_.peaks() ? used_activations_ : 0;
  return highs;
}

}  // namespace corral
