# In a wheel, the data directory is the prefix itself.
share_dir = for_wheel ? get_option('datadir') / 'share' : get_option('datadir')

installed_texts = [
  custom_target('manual', output: 'corral.1', command: [corral, 'manual'], capture: true,
    install: true, install_dir: for_wheel ? share_dir / 'man/man1' : get_option('mandir') / 'man1'),
  custom_target('completion', output: 'corral', command: [corral, 'completion'], capture: true,
    install: true, install_dir: share_dir / 'bash-completion/completions'),
]

install_data(meson.project_source_root() / 'docs/report.schema.json', install_dir: share_dir / 'corral')
if for_wheel
  install_data(meson.project_source_root() / 'shim/corral.h', install_dir: get_option('datadir') / 'include')
  subdir_done()
endif
install_headers(meson.project_source_root() / 'shim/corral.h')

# The prefix is found from the file's own place, so that an installed tree can be moved.
way_to_prefix = '${pcfiledir}/..'
foreach step : get_option('libdir').split('/')
  way_to_prefix = way_to_prefix / '..'
endforeach
configure_file(input: 'corral.pc.in', output: 'corral.pc',
  configuration: {'prefix': fs.is_absolute(get_option('libdir')) ? get_option('prefix') : way_to_prefix,
                  'includedir': '${prefix}' / get_option('includedir'),
                  'libdir': '${prefix}' / get_option('libdir'),
                  'version': meson.project_version()},
  install_dir: get_option('libdir') / 'pkgconfig')
