script = ''
foreach part : ['common', 'bands', 'timeline', 'flame', 'chunks', 'page']
  script += fs.read(part + '.js')
endforeach
configure_file(input: 'assets.hpp.in', output: 'assets.hpp', configuration: {'style': fs.read('page.css'), 'script': script})
