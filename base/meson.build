base_library = static_library('base', 'typed_text.cpp', include_directories: root, kwargs: library_options)
base = declare_dependency(link_with: base_library, include_directories: root, dependencies: threads)
