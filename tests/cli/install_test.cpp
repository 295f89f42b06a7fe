// What meson install gives, used from another place than it was put.

#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

/// Installs `build`, moves the prefix to "new place", and runs `script` with that as $ROOT.
Outcome after_install(const Workspace& space, const std::string& build, const std::string& script) {
  return space.shell(R"sh(set -e; meson install -C "$BUILD" --no-rebuild --quiet --destdir "$PWD/staged" >&2
                          ROOT="$PWD/new place"; mv "$(dirname "$(find staged -name bin)")" "$ROOT"; )sh" +
                         script,
                     {{"BUILD", build}});
}

void check_that_it_works(const std::string& fetch_source) {
  const Workspace space;
  const Outcome built = space.shell("set -e; " + fetch_source + R"(
      meson setup build source --buildtype=plain -Dtests=disabled -Dgpu_programs=disabled
      meson compile -C build)",
                                    {{"SOURCE", support::in_source("")}});
  INFO(built.out << built.err);
  REQUIRE(built.status == 0);
  CHECK(after_install(space, "build", R"(rm -rf build source; "$ROOT/bin/corral" doctor)").status == 0);
}

bool is_not_a_checkout() {
  if (support::run({{"test", "-e", support::in_source(".git")}}).status == 0) return false;
  support::skip("this is not a git checkout");
  return true;
}

}  // namespace

TEST_CASE("a moved install finds its own library, and has the schema and the manual") {
  const Workspace space;
  const Outcome outcome = after_install(space, support::in_build(""), R"(
      "$ROOT/bin/corral" --version; "$ROOT/bin/corral" doctor; ls "$ROOT/share/corral"; cat "$ROOT"/share/man/man1/*)");
  INFO(outcome.err);
  CHECK(outcome.out.starts_with("corral " CORRAL_VERSION "\n"));
  for (const char* part :
       {"/new place/lib", "Interception works", "report.schema.json", ".SS corral top", "CORRAL_MAX_IDLE"}) {
    CHECK(Text{outcome.out} == Containing{part});
  }
}

TEST_CASE("a C program builds with the moved install's header through pkg-config") {
  if (lacks("pkg-config") || lacks("cc")) return;
  const Workspace space;
  space.write("main.c", "#include <corral.h>\nint main(void) { return corral_dump() == -1 ? 0 : 1; }\n");
  const Outcome outcome = after_install(space, support::in_build(""), R"sh(
      mv "$ROOT" root; PKG_CONFIG_PATH=$(dirname "$(find "$PWD/root" -name corral.pc)"); export PKG_CONFIG_PATH
      cc main.c $(pkg-config --cflags --libs corral); ./a.out; test -f "$(pkg-config --variable=preload corral)")sh");
  INFO(outcome.err);
  CHECK(outcome.status == 0);
}

TEST_CASE("bash completes verbs, flags and their values") {
  const Outcome outcome = after_install(Workspace(), support::in_build(""), R"(set +e
      . "$ROOT/share/bash-completion/completions/corral"
      try() { COMP_WORDS=(corral "$@"); COMP_CWORD=$#; _corral; echo "${COMPREPLY[*]}"; }
      try su; try top --o; try run --max; try run --stray f; try export --format p; try summary '')");
  CHECK(outcome.out == "summary\n--once\n--max-split --max-waste --max-idle\nfix\npytorch perfetto prometheus\n\n");
}

TEST_CASE("a clone builds, installs and works outside the checkout", "[.slow]") {
  if (!is_not_a_checkout()) check_that_it_works(R"(git clone "file://$SOURCE" source)");
}

TEST_CASE("a meson dist archive builds, installs and works", "[.slow]") {
  if (is_not_a_checkout()) return;
  check_that_it_works(R"(git clone "file://$SOURCE" clone; meson setup packing clone -Dtests=disabled
      meson dist -C packing --no-tests; tar xf packing/meson-dist/*.tar.xz; mv corral-* source; rm -rf clone packing)");
}

}  // namespace cli_test
