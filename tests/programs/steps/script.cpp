// Reading a script, and the verbs that repeat steps or put them on other threads.

#include "tests/programs/steps/script.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <thread>

namespace scenario::steps {
namespace {

std::map<std::string, Verb>& known_verbs() {
  static std::map<std::string, Verb> verbs;
  return verbs;
}

std::size_t number_in(const std::string& value) {
  char* unit = nullptr;
  const std::size_t number = std::strtoull(value.c_str(), &unit, 10);
  return number << (*unit == 'K' ? 10 : *unit == 'M' ? 20 : *unit == 'G' ? 30 : 0);
}

Step step_named(const std::string& word) {
  const std::size_t equals = word.find('=');
  const auto found = known_verbs().find(word.substr(0, equals));
  if (found == known_verbs().end()) {
    std::fprintf(stderr, "no step is called %s\n", word.c_str());
    std::exit(2);
  }
  const std::string value = equals == std::string::npos ? "" : word.substr(equals + 1);
  return {found->second, value, number_in(value)};
}

void read_body(std::istream& words, Step& outer) {
  for (std::string word; words >> word && word != "}";) {
    outer.body_text.append(word).append(" ");
    if (word == "{") {
      read_body(words, outer.body.back());
      outer.body_text.append(outer.body.back().body_text).append("} ");
    } else {
      outer.body.push_back(step_named(word));
    }
  }
}

void run_script() {
  // Never destroyed: steps may still run during exit.
  static Step* const script = new Step;
  std::istringstream words{std::string(argument(0))};
  read_body(words, *script);
  script->run_body();
}

void* thread_main(void* given) {
  const Step& step = *static_cast<const Step*>(given);
  if (!step.value.empty() && step.number == 0) pthread_setname_np(pthread_self(), step.value.c_str());
  step.run_body();
  return nullptr;
}

[[gnu::noinline]] pthread_t start_thread(const Step& step) {
  pthread_t thread{};
  must(pthread_create(&thread, nullptr, thread_main, const_cast<Step*>(&step)));
  return thread;
}

/// `thread=NAME { }`, or `thread=COUNT { }` for many at once. Waits for their end.
void on_threads(const Step& step) {
  std::vector<pthread_t> threads(std::max<std::size_t>(step.number, 1));
  for (pthread_t& thread : threads) thread = start_thread(step);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
}

/// `small-stack=16K { }` is one thread with a stack of that size, or the least that the system allows.
void on_small_stack(const Step& step) {
  pthread_attr_t attributes;
  pthread_t thread{};
  pthread_attr_init(&attributes);
  must(pthread_attr_setstacksize(&attributes, std::max<std::size_t>(step.number, PTHREAD_STACK_MIN)));
  must(pthread_create(&thread, &attributes, thread_main, const_cast<Step*>(&step)));
  pthread_join(thread, nullptr);
}

void in_background(const Step& step) {
  for (int count = std::max(step.integer(), 1); count > 0; --count) pthread_detach(start_thread(step));
}

/// The thread is cancelled at the first cancellation point after its `cancel-self`.
void cancel_self(const Step&) { pthread_cancel(pthread_self()); }

void at_thread_exit(const Step& step) {
  pthread_key_t key{};
  must(pthread_key_create(&key, [](void* given) { static_cast<const Step*>(given)->run_body(); }));
  must(pthread_setspecific(key, &step));
}

void repeat(const Step& step) {
  for (std::size_t round = 0; round < step.number; ++round) step.run_body();
}

/// Comes to the body by one of two lines for each bit of `path`, so that each path has a stack of its own.
[[gnu::noinline]] void descend(const Step& step, std::size_t path) {
  if (path == 1) return step.run_body();
  if (path % 2 == 0) {
    descend(step, path / 2);
    getpid();
  } else {
    descend(step, path / 2);
    getppid();
  }
}

/// `places=COUNT { }` runs the body on so many threads in turn, each with a different stack.
void from_places(const Step& step) {
  for (std::size_t path = step.number; path < 2 * step.number; ++path)
    std::thread(descend, std::cref(step), path).join();
}

const Vocabulary flow_verbs{
    {"thread", on_threads},
    {"small-stack", on_small_stack},
    {"background", in_background},
    {"cancel-self", cancel_self},
    {"at-thread-exit", at_thread_exit},
    {"repeat", repeat},
    {"places", from_places},
    {"tid", [](const Step&) { show("tid", gettid()); }},
    {"say", [](const Step& step) { std::puts(step.value.c_str()); }},
    {"sleep-ms", [](const Step& step) { usleep(step.number * 1000); }},
};

const Registration steps_scenario{"steps", run_script};

}  // namespace

void Step::run_body() const {
  for (const Step& step : body) step.verb(step);
}

Vocabulary::Vocabulary(std::initializer_list<std::pair<const char*, Verb>> verbs) noexcept {
  known_verbs().insert(verbs.begin(), verbs.end());
}

}  // namespace scenario::steps
