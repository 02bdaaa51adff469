# The page, with its style and its scripts in this order, becomes one string in the program.
set(scripts data.js elements.js layout.js drawing.js passes.js nodes.js runtime.js training.js main.js)

function(read_page_file name variable)
  file(READ page/${name} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  set(${variable} "${${variable}}${text}" PARENT_SCOPE)
endfunction()

foreach(name IN LISTS scripts)
  read_page_file(${name} script)
endforeach()
read_page_file(page.css style)
read_page_file(page.html skeleton)
string(CONFIGURE "${skeleton}" page @ONLY)
configure_file(empty_page.cc.in empty_page.cc @ONLY)

target_sources(graphopt_commands PRIVATE page.cc recorder.cc ${CMAKE_CURRENT_BINARY_DIR}/empty_page.cc)
