project('corral',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2', 'unity_size=1000'])

if host_machine.system() != 'linux' or host_machine.cpu_family() not in ['x86_64', 'aarch64']
  error('corral supports Linux on x86-64 and aarch64 only: arch/ has a file for no other processor')
endif

if not add_languages('cpp', native: false, required: false)
  error('there is no C++ compiler. On Debian and Ubuntu: sudo apt install g++. A wheel needs none: see docs/install.md')
endif
cpp = meson.get_compiler('cpp')
fs = import('fs')
add_project_arguments('-Wshadow', '-Woverloaded-virtual', '-Wno-missing-field-initializers',
                      '-DCORRAL_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')
# An unoptimised build asserts the pool's invariants and the order of locks.
if get_option('optimization') not in ['0', 'g']
  add_project_arguments('-DNDEBUG', language: 'cpp')
endif
# BTI is left off, whatever the system's flags ask for: arch/aarch64.hpp says why.
if host_machine.cpu_family() == 'aarch64'
  add_project_arguments('-mbranch-protection=pac-ret', language: 'cpp')
endif
root = include_directories('.')
sanitized = get_option('b_sanitize') != 'none'

for_wheel = get_option('wheel')
# A wheel has no place for a library but its data directory, which pip unpacks into the prefix.
library_dir = for_wheel ? get_option('datadir') / get_option('libdir') : get_option('libdir')

cuda_root = get_option('toolkit')
if cuda_root == ''
  nvcc_on_path = find_program('nvcc', required: false)
  cuda_root = nvcc_on_path.found() ? fs.parent(fs.parent(nvcc_on_path.full_path())) : '/usr/local/cuda'
endif
if for_wheel
  subdir('python')
endif
if not fs.exists(cuda_root / 'include/cuda.h')
  error('no include/cuda.h under @0@: run scripts/setup, or pass -Dtoolkit=DIR'.format(cuda_root))
endif
cuda_headers = declare_dependency(compile_args: cuda_root == '/usr' ? [] : ['-isystem' + cuda_root / 'include'])
cuda_version = cpp.get_define('CUDA_VERSION', prefix: '#include <cuda.h>', dependencies: cuda_headers).to_int()
if cuda_version < 13000
  error('the headers under @0@ are older than CUDA 13: run scripts/setup, or pass -Dtoolkit=DIR'.format(cuda_root))
endif

threads = dependency('threads')
dl = cpp.find_library('dl')

json = dependency('nlohmann_json', include_type: 'system')

# Only the headers of these are used: libcorral.so must need no library that a host might lack or have its own of.
fmt = declare_dependency(
  dependencies: dependency('fmt', include_type: 'system').partial_dependency(includes: true),
  # Without a fixed separator fmt brings in std::locale, which every preloaded process would then have to relocate.
  # GCC 13 takes fmt 9's big integers to overflow their buffer, and says so even of a system header.
  compile_args: ['-DFMT_HEADER_ONLY', '-DFMT_STATIC_THOUSANDS_SEPARATOR=\',\'',
                 cpp.version().version_compare('>=13') and cpp.get_id() == 'gcc' ?
                 ['-Wno-array-bounds', '-Wno-stringop-overflow', '-Wno-dangling-reference'] : []])
spdlog = declare_dependency(
  dependencies: [dependency('spdlog', include_type: 'system').partial_dependency(includes: true), fmt],
  compile_args: ['-DSPDLOG_FMT_EXTERNAL', '-DSPDLOG_NO_TLS',
                 '-DSPDLOG_LEVEL_NAMES={"trace: ","debug: ","note: ","warning: ","error: ","",""}'])

# Each library is compiled as one unit, since its headers cost more than its code. Line tables are enough for a
# backtrace through it; --buildtype=debug gives the rest.
library_args = ['-ffunction-sections', '-fdata-sections']
if get_option('buildtype') == 'debugoptimized'
  library_args += '-g1'
endif
library_options = {'cpp_args': library_args, 'override_options': ['unity=on'], 'pic': true,
                   'gnu_symbol_visibility': 'inlineshidden'}

subdir('base')
subdir('host')
subdir('pool')
subdir('report')
subdir('settings')
subdir('shim')
subdir('cli')

nvcc = find_program(cuda_root / 'bin/nvcc', required: get_option('gpu_programs'))
catch2 = dependency('catch2', required: get_option('tests'), include_type: 'system')
if catch2.found()
  subdir('tests')
endif
subdir('examples')
if catch2.found()
  subdir('tests/gpu')
  subdir('tests/python')
endif
