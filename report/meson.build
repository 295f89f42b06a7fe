report_library = static_library('report',
  'advice.cpp',
  'intent.cpp',
  'json_writer.cpp',
  'leaks.cpp',
  'runtime_frames.cpp',
  'strays.cpp',
  'suppressions.cpp',
  'text.cpp',
  'typed_text.cpp',
  dependencies: [pool, fmt, json],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)
report = declare_dependency(link_with: report_library, dependencies: [pool, fmt])
