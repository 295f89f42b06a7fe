settings_library = static_library('settings', 'settings.cpp', 'table.cpp', 'values.cpp',
  dependencies: report, kwargs: library_options)
settings = declare_dependency(link_with: settings_library, dependencies: report)
