# Whoever builds through pip has read no instructions, so everything that is missing is named at once.
missing = []
foreach name, package : {
  'CLI11': 'libcli11-dev',
  'fmt': 'libfmt-dev',
  'spdlog': 'libspdlog-dev',
  'nlohmann_json': 'nlohmann-json3-dev',
}
  if not dependency(name, version: name == 'fmt' ? '>=9' : [], required: false).found()
    missing += package
  endif
endforeach
if missing.length() > 0 and not find_program('pkg-config', required: false).found()
  missing += 'pkg-config'
endif

steps = []
if missing.length() > 0
  steps += 'Install libraries. On Debian 12, Ubuntu 24.04 and later: sudo apt install ' + ' '.join(missing)
endif
if cpp.get_id() == 'gcc' and cpp.version().version_compare('<12') or not cpp.has_header('backtrace.h')
  steps += 'Use GCC 12 or later, with its libbacktrace. On Debian and Ubuntu: sudo apt install g++-12; export CXX=g++-12'
endif
if not cpp.compiles('#include "@0@/include/cuda.h"\nstatic_assert(CUDA_VERSION >= 13000);'.format(cuda_root))
  steps += ('Get the headers of CUDA 13 or later, which @0@ lacks. Install the CUDA Toolkit, or run\n'.format(cuda_root) +
            '      conda create -p ~/cuda13 -c conda-forge cuda-cudart-dev=13 cuda-crt=13\n' +
            '    and give pip -Csetup-args=-Dtoolkit=$HOME/cuda13/targets/@0@-linux'.format(
              host_machine.cpu_family() == 'aarch64' ? 'sbsa' : host_machine.cpu_family()))
endif
if steps.length() > 0
  error('corral is compiled when it is installed from source, and this machine lacks something for that.\n  - ' +
        '\n  - '.join(steps) + '\nOr install a wheel, which needs none of this: see docs/install.md.')
endif

python = import('python').find_installation(pure: true)
install_subdir('corral', install_dir: python.get_install_dir(),
               exclude_directories: ['__pycache__', 'testing/__pycache__'])
