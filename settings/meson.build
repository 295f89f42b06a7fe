settings_library = static_library('settings', 'settings.cpp', 'table.cpp', 'values.cpp',
  dependencies: report,
  cpp_args: library_args,
  override_options: ['unity=on'],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)
settings = declare_dependency(link_with: settings_library, dependencies: report)
