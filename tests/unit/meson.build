unit = executable('unit', 'host.cpp', 'pool_model.cpp', 'pool_policy.cpp', 'reports.cpp', 'settings.cpp', 'strays.cpp',
  dependencies: [support, host], override_options: quick_to_build)
test('unit', unit, protocol: 'tap', suite: 'unit', timeout: 600)
