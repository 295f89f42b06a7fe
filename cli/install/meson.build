custom_target('manual', output: 'corral.1', command: [corral, 'manual'], capture: true,
  install: true, install_dir: get_option('mandir') / 'man1')
custom_target('completion', output: 'corral', command: [corral, 'completion'], capture: true,
  install: true, install_dir: get_option('datadir') / 'bash-completion/completions')
