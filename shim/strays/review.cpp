#include "shim/strays/review.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/strays.hpp"
#include "shim/driver/nvml.hpp"
#include "shim/stacks/modules.hpp"

namespace corral {
namespace {

constexpr std::array<std::string_view, 2> codec_libraries{"libnvcuvid", "libnvidia-encode"};
constexpr std::array<std::string_view, 5> gpu_opening_libraries{"libnvidia-opencl", "libEGL_nvidia", "libGLX_nvidia",
                                                                "libnvidia-eglcore", "libnvidia-glcore"};

}  // namespace

int StrayReview::device_count() {
  if (int count = 0; device_count_ == 0 && with_.contexts.driver.device_count(&count) == CUDA_SUCCESS)
    device_count_ = count;
  return device_count_;
}

std::vector<int> StrayReview::intended_devices() {
  std::vector<int> devices = with_.settings.devices;
  std::erase_if(devices, [&](int device) { return device >= device_count(); });
  return devices;
}

report::Facts StrayReview::facts(bool final) {
  const settings::Settings& settings = with_.settings;
  report::Facts facts{.intended_devices = intended_devices(),
                      .local_rank = with_.identity.local_rank,
                      .is_one_of_many = is_one_of_many_,
                      .repairs = settings.stray == settings::StrayMode::fix,
                      .now = precise_now(),
                      .final = final,
                      .grace = settings.grace,
                      .impatient = settings.stray == settings::StrayMode::abort};
  for (const Context* context : with_.contexts.all()) facts.contexts.push_back(context->facts());
  with_.threads.add_facts(facts);

  // Video engines are driven by calls that no hook sees, so with a codec loaded any use of a context counts as work.
  if (facts.contexts.size() > 1 && !loaded_libraries(codec_libraries).empty()) {
    const auto raise = [](auto& used) {
      if (used.activity != report::Activity::none) used.activity = report::Activity::work;
    };
    std::for_each(facts.contexts.begin(), facts.contexts.end(), raise);
    std::for_each(facts.bindings.begin(), facts.bindings.end(), raise);
  }
  const std::lock_guard lock(mutex_);
  facts.foreign_contexts = foreign_contexts_;
  return facts;
}

std::vector<report::Finding> StrayReview::findings(bool final) {
  if (with_.settings.stray == settings::StrayMode::off) return {};
  std::vector<report::Finding> found = report::find_strays(facts(final));
  for (report::Finding& finding : start.findings()) found.push_back(std::move(finding));
  return found;
}

void StrayReview::look_for_foreign_contexts(bool even_without_suspects) {
  if (with_.settings.stray == settings::StrayMode::off) return;
  const std::vector<std::string> suspects = loaded_libraries(gpu_opening_libraries);
  if (suspects.empty() && !even_without_suspects) return;

  std::vector<nvml::Presence> presences = nvml::presences();
  const std::vector<Device*> devices = with_.ledger.devices();
  const std::size_t ours = std::erase_if(presences, [&](const nvml::Presence& presence) {
    return std::any_of(devices.begin(), devices.end(),
                       [&](const Device* device) { return device->uuid == presence.uuid; });
  });
  // Unless NVML lists our pid where we know that we are, its pids are not ours.
  if (ours == 0 || presences.empty()) return;

  std::vector<report::ForeignContext> found;
  for (const nvml::Presence& presence : presences) {
    found.push_back({-1, presence.uuid, presence.bytes, fmt::format("{}", fmt::join(suspects, ", "))});
    for (int device = 0; device < device_count(); ++device) {
      if (with_.contexts.driver.uuid_of(device) == presence.uuid) found.back().device = device;
    }
  }
  const std::lock_guard lock(mutex_);
  foreign_contexts_ = std::move(found);
}

}  // namespace corral
