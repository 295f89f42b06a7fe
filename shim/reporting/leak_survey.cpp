#include "shim/reporting/leak_survey.hpp"

#include <algorithm>

#include "host/startup.hpp"
#include "shim/stacks/python.hpp"

namespace corral {
namespace {

void sort_by_size(std::vector<report::Suspect>& suspects) {
  const auto size = [](const report::Suspect& suspect) {
    return std::pair(std::max(suspect.before_free.bytes, suspect.holder.bytes), suspect.holder.count);
  };
  std::stable_sort(suspects.begin(), suspects.end(),
                   [&](const auto& one, const auto& other) { return size(one) > size(other); });
}

}  // namespace

report::Suspect LeakSurvey::suspect_at(const Device& device, Kind kind, const pool::Site& site) const {
  const Attribution::Entry entry = device.attribution.of(kind, site.stack);
  const LibraryRow& library = row_of(entry.library);
  const bool is_tensor = entry.kind == report::EntryKind::tensor;
  const bool is_memory = site.largest > 0;
  report::Resource resource = !is_tensor ? row_of(kind).resource : entry.is_workspace ? workspaces : tensors;
  if (kind == Kind::inner && library.on_kept_arrays != nullptr) {
    resource.noun = "array";
    resource.advice = library.on_kept_arrays;
  }
  return {resource,
          device.ordinal,
          {static_cast<int>(site.thread), "", StackTable::shown(site.stack), site.count, site.bytes},
          stacks_.enabled && python::present() && library.is_collected &&
              (is_tensor || (is_memory && !library.has_tensors)),
          library.name,
          entry.is_cache,
          row_of(kind).resource.fills_device ? site.taken.bytes : 0,
          library.by_nvidia};
}

report::Suspect LeakSurvey::named(report::Suspect suspect) const {
  const std::vector<report::Thread> threads = threads_.list();
  const int tid = suspect.holder.tid;
  const auto thread = std::find_if(threads.begin(), threads.end(), [&](const auto& each) { return each.tid == tid; });
  suspect.holder.thread_name = thread != threads.end() ? thread->name : thread_name(tid);
  return suspect;
}

LeakSurvey::Suspects LeakSurvey::suspects(Device& device, const report::Ledger& ledger, bool final) const {
  const Bytes used = std::min(device.total_bytes, ledger.on_device() + ledger.other_processes.value_or(0));
  Suspects found{&device, {precise_now(), final, grace_, device.total_bytes - used, device.total_bytes}};
  const std::uint64_t progress = device.course.progress.now();
  for (const KindRow& row : kinds) {
    std::vector<std::pair<pool::Site, pool::Past>> sites;
    const pool::Account& account = device.account(row.kind);
    std::unique_lock lock(account.lock);
    for (const pool::Site& site : account.sites.all()) {
      const pool::Past& past = account.sites.past_of(site);
      if (past.floor.rounds() >= pool::Floor::fewest_rounds || past.garbage.frees > 0) sites.emplace_back(site, past);
    }
    lock.unlock();

    for (const auto& [site, past] : sites) {
      if (device.attribution.of(row.kind, site.stack).holds_blocks) continue;
      report::Suspect suspect = suspect_at(device, row.kind, site);
      const bool has_garbage = report::waits_for_collector(site, past);
      if (has_garbage) found.with_garbage.emplace_back(suspect, past.garbage);
      const std::optional<report::Rise> rise = report::rise_of(past.floor, progress, site.made);
      if (rise && row.kind == Kind::inner && device.meter.unsampled.may_explain(*rise)) continue;
      if (rise && (!has_garbage || past.garbage.survivors > past.garbage.most_in_one)) {
        suspect.rise = *rise;
        const std::lock_guard roles_lock(device.account(Kind::inner).lock);
        suspect.spans_steps = device.meter.roles.trained_within(rise->first.progress, rise->last.progress);
        // Its latest block is taken to be of the usual size.
        suspect.before_free = {.count = rise->last.count + 1,
                               .bytes = rise->last.bytes + rise->last.bytes / std::max<Bytes>(rise->last.count, 1)};
        found.rising.push_back(suspect);
      }
    }
  }
  sort_by_size(found.rising);
  return found;
}

// One leak is one finding. A kept tensor keeps all that its function made on the way to it, a module takes more where
// it is first used, and a context that is never destroyed keeps what was made in it.
std::vector<report::Suspect> LeakSurvey::merge(const std::vector<report::Suspect>& suspects) {
  using Special = report::Resource::Special;
  std::vector<report::Suspect> merged;
  std::map<std::string, std::size_t> by_place;
  std::set<std::pair<std::size_t, std::string>> lines;
  const auto contexts = std::find_if(suspects.begin(), suspects.end(),
                                     [](const auto& suspect) { return suspect.resource.special == Special::context; });
  for (const report::Suspect& suspect : suspects) {
    const bool comes_with_contexts = contexts != suspects.end() && suspect.resource.special != Special::context &&
                                     suspect.rise.rounds() <= contexts->rise.rounds() + 1;
    if (comes_with_contexts) continue;
    const SiteSurvey::Place place = sites_.place_of(suspect.holder.stack);
    const bool by_function = suspect.resource.special == Special::code ||
                             (suspect.resource.special == Special::tensor && !suspect.rise.is_regrown);
    const auto [entry, is_new] = by_place.try_emplace(
        std::string(suspect.resource.key) + (by_function ? place.function : place.whole), merged.size());
    const bool is_new_line = lines.emplace(entry->second, place.line).second;
    if (is_new) {
      merged.push_back(suspect);
      continue;
    }
    const auto add = [](auto& sum, const auto& part) {
      sum.count += part.count;
      sum.bytes += part.bytes;
    };
    report::Suspect& kept = merged[entry->second];
    if (kept.holder.count == 0 && suspect.holder.count > 0 && suspect.resource.special == Special::code) {
      kept.holder.stack = suspect.holder.stack;
      kept.holder.tid = suspect.holder.tid;
      kept.by_nvidia = suspect.by_nvidia;
    }
    add(kept.holder, suspect.holder);
    add(kept.before_free, suspect.before_free);
    add(kept.rise.first, suspect.rise.first);
    add(kept.rise.last, suspect.rise.last);
    kept.on_device += suspect.on_device;
    kept.other_lines += is_new_line ? 1 : 0;
  }
  sort_by_size(merged);
  return merged;
}

LeakSurvey::Leaks LeakSurvey::leaks(const Suspects& suspects, bool lists_what_is_left) {
  constexpr std::size_t most = 5;
  Leaks leaks;
  std::set<std::string> leaking;
  std::map<std::string_view, std::size_t> listed;
  for (const report::Suspect& suspect : merge(suspects.rising)) {
    const std::optional<report::Finding> finding = report::judge_rise(suspect, suspects.now);
    if (!finding) continue;
    const SiteSurvey::Place place = sites_.place_of(suspect.holder.stack);
    if (!suspect.is_cache && suspect.on_device > 0 && (suspect.spans_steps || report::outlasts_a_pass(suspect))) {
      if (leaks.on_device.bytes == 0) leaks.on_device = {0, place.text, finding->advice};
      leaks.on_device.bytes += suspect.on_device;
    }
    leaking.insert(std::string(suspect.resource.key) + place.whole);
    if (++listed[suspect.resource.key] <= most)
      leaks.findings.push_back(report::judge_rise(named(suspect), suspects.now).value_or(*finding));
  }

  std::multimap<Bytes, report::Finding, std::greater<>> garbage;
  for (const auto& [suspect, freed] : suspects.with_garbage) {
    if (auto finding = report::judge_garbage(suspect, freed, suspects.now))
      garbage.emplace(freed.most_in_one, *finding);
  }
  for (std::set<std::string> functions; auto& [bytes, finding] : garbage) {
    if (functions.size() < most && functions.insert(sites_.place_of(finding.culprit.stack).function).second)
      leaks.findings.push_back(std::move(finding));
  }
  if (lists_what_is_left) add_what_is_left(*suspects.device, leaking, leaks.findings);

  const std::lock_guard lock(mutex_);
  for (const auto& [where, lost] : lost_leaks_) {
    const auto is_same = [&, stack = where.second](const report::Finding& leak) {
      return leak.trend && leak.culprit.stack == stack;
    };
    if (where.first == suspects.device && std::none_of(leaks.findings.begin(), leaks.findings.end(), is_same))
      leaks.findings.push_back(lost);
  }
  return leaks;
}

void LeakSurvey::add_what_is_left(Device& device, const std::set<std::string>& leaking,
                                  std::vector<report::Finding>& findings) {
  constexpr std::size_t most = 3;
  for (const Kind kind : {Kind::device, Kind::event}) {
    std::vector<report::Suspect> left;
    const pool::Account& account = device.account(kind);
    std::unique_lock lock(account.lock);
    for (const pool::Site& site : account.sites.all()) {
      if (site.count > 0 && stacks_.owner_of(site.stack).library <= Library::program)
        left.push_back(suspect_at(device, kind, site));
    }
    lock.unlock();
    sort_by_size(left);
    for (std::size_t listed = 0; const report::Suspect& suspect : left) {
      if (leaking.contains(std::string(suspect.resource.key) + sites_.place_of(suspect.holder.stack).whole)) continue;
      findings.push_back(report::live_at_exit(named(suspect)));
      if (++listed == most) break;
    }
  }
}

void LeakSurvey::before_context_ends(Device& device) {
  constexpr std::size_t most = 32;
  for (report::Finding& leak : leaks(suspects(device, device.meter.read(false), true)).findings) {
    stacks_.pin(leak.culprit.stack);
    const std::lock_guard lock(mutex_);
    if (leak.trend && lost_leaks_.size() < most) lost_leaks_[{&device, leak.culprit.stack}] = std::move(leak);
  }
}

}  // namespace corral
