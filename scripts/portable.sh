# shellcheck shell=bash
# For scripts/release and scripts/wheel: building for any system with glibc 2.28 or later, and checking that.

readonly newest_glibc=2.28
readonly newest_libgcc=7.0.0
source_directory=$(cd "$(dirname "$0")/.." && pwd)
toolchain=$source_directory/.deps/toolchain
work=$(mktemp -d)
borrowed=$work/borrowed
trap 'rm -rf "$work"' EXIT

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# fetch PREFIX PACKAGE...: does nothing if the prefix was made from the same list.
fetch() {
  local prefix=$1
  shift
  [[ $* == "$(cat "$prefix/fetched" 2>/dev/null)" ]] && return
  [[ -z ${NO_INSTALL:-} ]] || fail "$prefix is missing or out of date, and NO_INSTALL is set"
  command -v micromamba >/dev/null || fail "micromamba is needed to fetch $*"
  echo "Getting $* from conda-forge" >&2
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  echo "$*" >"$prefix/fetched"
}

# conda-forge has no libbacktrace, and no static ncurses. Debian 12's are plain C, and link against the old glibc.
borrow_static_libraries() {
  mkdir "$borrowed"
  cp "$(g++ -print-file-name=libbacktrace.a)" "$(g++ -print-file-name=include)"/backtrace*.h \
    "$(g++ -print-file-name=libncursesw.a)" "$(g++ -print-file-name=libtinfo.a)" \
    /usr/include/{curses,ncurses,ncurses_dll,term,unctrl}.h "$borrowed" ||
    fail "the system's static libbacktrace and ncurses are needed: apt install g++ libncurses-dev"
  printf '%s\n' 'Name: ncursesw' 'Description: The static ncurses' 'Version: 6' 'Cflags: -DNCURSES_WIDECHAR' \
    "Libs: $borrowed/libncursesw.a $borrowed/libtinfo.a -ldl" >"$borrowed/ncursesw.pc"
}

# Sets the environment that Meson reads. The toolkit is $toolchain/targets/x86_64-linux.
use_old_toolchain() {
  [[ $(uname -m) == x86_64 ]] || fail "this builds on x86-64 only; elsewhere, install from source"
  fetch "$toolchain" gxx_linux-64=13 "sysroot_linux-64=$newest_glibc" fmt=9.1 spdlog=1.11 nlohmann_json=3 cli11=2.4 \
    cuda-cudart-dev_linux-64=13.0 cuda-crt-dev_linux-64=13.0 patchelf

  borrow_static_libraries
  export CXX=$toolchain/bin/x86_64-conda-linux-gnu-g++
  export CXXFLAGS="-isystem $toolchain/include -isystem $borrowed -ffile-prefix-map=$work=."
  export LDFLAGS="-static-libstdc++ -L$borrowed"
  export LIBRARY_PATH=$borrowed
  export PKG_CONFIG_LIBDIR=$borrowed:$toolchain/lib/pkgconfig:$toolchain/share/pkgconfig
}

require_at_most() {
  local file=$1 family=$2 limit=$3 newest
  newest=$({ readelf --version-info "$file" | grep -o "${family}_[0-9.]*" | cut -d_ -f2 || true; } | sort -V | tail -1)
  [[ $(printf '%s\n' "$newest" "$limit" | sort -V | tail -1) == "$limit" ]] || fail "$file needs $family $newest"
  echo "${file##*/} needs $family ${newest:-of no version}"
}

make_portable() {
  local file=$1 others
  # This compiler puts its own directory into whatever it links.
  "$toolchain/bin/patchelf" --remove-rpath "$file"
  require_at_most "$file" GLIBC "$newest_glibc"
  require_at_most "$file" GCC "$newest_libgcc"
  others=$(readelf --dynamic "$file" | grep -E 'NEEDED|RPATH|RUNPATH' |
    grep -Ev '\[(lib(c|m|dl|rt|pthread|gcc_s)|ld-linux-x86-64)\.so' || true)
  [[ -z $others ]] || fail "$file depends on more than glibc and libgcc_s: $others"
}
