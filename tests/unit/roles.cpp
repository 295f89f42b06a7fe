// What a block's life says that it is for. tests/python/roles_test.py has the same with PyTorch itself.
#include "shim/ledger/roles.hpp"

#include <list>

#include "tests/support/catch.hpp"

namespace unit::roles {

using namespace corral;
using enum report::Role;

struct Job {
  Job() { sites.course = &course; }

  Roles::Block& make(Bytes size, report::Role role, Passage passage) {
    roles.add(blocks.emplace_back(), {{}, 0, size}, {role, passage.pass}, passage);
    return blocks.back();
  }

  Bytes held(report::Role role, report::Moment moment = report::Moment::end) const {
    Bytes bytes = 0;
    for (const Roles::Part& part : roles.parts(moment)) bytes += part.role == role ? part.size : 0;
    return bytes;
  }

  pool::Course course;
  pool::Sites sites;
  Roles roles{sites};
  std::list<Roles::Block> blocks;
};

constexpr Passage outside{Pass::none, 1}, forward{Pass::forward, 2}, backward{Pass::backward, 3},
    step{Pass::optimizer, 4};

TEST_CASE("What outlives its pass becomes an output, a gradient or an optimizer's state") {
  Job job;
  for (const Passage passage : {forward, backward, step}) job.make(passage.number, temporary, passage);
  CHECK(job.held(temporary) == 9);
  for (const Passage passage : {forward, backward, step}) job.roles.end(passage);
  CHECK(std::array{job.held(temporary), job.held(other), job.held(gradient), job.held(optimizer_state)} ==
        std::array<Bytes, 4>{0, 2, 3, 4});
}

TEST_CASE("Growth is known to outlast a pass once it has two backward passes in it that let go of their graphs") {
  Job job;
  for (int progress = 1; progress <= 50; ++progress) {
    job.course.progress.advance();
    if (progress % 10 == 0) job.roles.set_backward(true), job.roles.set_backward(false);
  }
  CHECK(job.roles.trained_within(5, 45));
  CHECK(!job.roles.trained_within(41, 49));
  CHECK(!job.roles.trained_within(5, 25));

  Job second_order;
  for (int inner_step = 0; inner_step < 5; ++inner_step) {
    second_order.roles.learn(second_order.make(1, temporary, forward), News::saved, forward);
    second_order.course.progress.advance();
    second_order.roles.set_backward(true), second_order.roles.set_backward(false);
  }
  CHECK(!second_order.roles.trained_within(0, 5));
}

TEST_CASE("A saved result is an activation until its backward pass, but a saved input or weight is none") {
  Job job;
  Roles::Block &input = job.make(1, other, outside), &weight = job.make(2, parameter, outside),
               &result = job.make(4, temporary, forward);
  for (Roles::Block* block : {&input, &weight, &result}) job.roles.learn(*block, News::saved, forward);
  CHECK(std::array{job.held(other), job.held(parameter), job.held(activation)} == std::array<Bytes, 3>{1, 2, 4});
  job.roles.learn(result, News::spent, backward);
  CHECK(job.held(activation) == 0);
}

TEST_CASE("A weight's gradient does not grow with the batch, whether the weight was made on the GPU or moved there") {
  const report::Role made_as = GENERATE(other, parameter);
  Job job;
  Roles::Block& weight = job.make(8 * MiB, made_as, outside);
  if (made_as == other) job.roles.learn(weight, News::parameter, outside);
  job.roles.learn(job.make(KiB, temporary, forward), News::saved, forward);
  job.make(8 * MiB, temporary, backward);
  CHECK(job.roles.highs()->batch == KiB);
}

TEST_CASE("The peak has each block under what it later proved to be, and none that came after") {
  Job job;
  Roles::Block &saved = job.make(1, temporary, forward), &freed = job.make(2, temporary, forward);
  job.make(4, temporary, forward);
  ++job.course.peaks;
  job.roles.learn(saved, News::saved, forward);
  job.roles.remove(freed, forward);
  job.roles.end(forward);
  job.roles.remove(saved, backward);
  job.make(8, parameter, outside);
  const auto at_peak = [&](report::Role role) { return job.held(role, report::Moment::peak); };
  CHECK(std::array{at_peak(activation), at_peak(temporary), at_peak(other), at_peak(parameter)} ==
        std::array<Bytes, 4>{1, 2, 4, 0});
}

}  // namespace unit::roles
