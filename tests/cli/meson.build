# Tests check source lines in its stacks.
trainer = executable('trainer', 'trainer.cpp', '../programs/kernels_sim.cpp',
  cpp_args: '-g', include_directories: root, dependencies: [sim_runtime_static, sim_driver, threads, dl],
  override_options: ['optimization=0', 'unity=off'])

signal_counter = executable('signal-counter', 'signal_counter.cpp', override_options: quick_to_build)

command_tests = executable('command-tests',
  'command.cpp', 'export_test.cpp', 'fuzz_test.cpp', 'install_test.cpp', 'job_test.cpp', 'ledger_test.cpp', 'page_test.cpp',
  'progress_test.cpp', 'reading_test.cpp', 'released_test.cpp', 'replay_test.cpp', 'run_test.cpp', 'signals_test.cpp',
  'terminal.cpp', 'top_live_test.cpp', 'top_test.cpp', 'views_test.cpp',
  cpp_args: has_ncurses,
  dependencies: [support, verbs], override_options: quick_to_build)
on_simulator = {'LD_LIBRARY_PATH': sim_dir, 'ASAN_OPTIONS': 'verify_asan_link_order=0', 'TSAN_OPTIONS': tsan_options}
test('command', command_tests, protocol: 'tap', suite: 'cli', timeout: 600, priority: 1, env: on_simulator,
  depends: [corral, installed_texts, shim, trainer, signal_counter, scenario_programs, sim_nvml_library])
test('command-from-source', command_tests, args: '[slow]', protocol: 'tap', suite: 'slow', timeout: 3000,
  env: on_simulator, depends: sim_driver_library)

command_gpu_tests = executable('command-gpu-tests', 'command.cpp', 'gpu_test.cpp',
  dependencies: [support, report], override_options: quick_to_build)
test('command-on-gpu', command_gpu_tests, protocol: 'tap', suite: 'gpu', timeout: 600, depends: [corral, shim],
  is_parallel: false)
