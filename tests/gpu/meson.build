whole_programs = executable('whole-programs', 'examples.cpp', 'frameworks.cpp',
  dependencies: [support, json], override_options: quick_to_build)
test('examples', whole_programs, args: '[sim]', protocol: 'tap', suite: 'sim', depends: [shim, examples, sim_nvml_library],
  timeout: 300)
test('frameworks', whole_programs, args: '~[sim]', protocol: 'tap', suite: 'gpu', depends: [shim, examples],
  timeout: 600, is_parallel: false, env: {'TEST_PLATFORM': 'gpu'})
