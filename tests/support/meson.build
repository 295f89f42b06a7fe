support_library = static_library('support', 'main.cpp', 'run.cpp',
  cpp_args: ['-DBUILD_DIRECTORY="@0@"'.format(meson.project_build_root()),
             '-DSOURCE_DIRECTORY="@0@"'.format(meson.project_source_root())],
  include_directories: root,
  dependencies: catch2,
  override_options: quick_to_build)
support = declare_dependency(link_whole: support_library, include_directories: root, dependencies: [catch2, threads])
