# Links that make symtrail stand in for other tools. They get a folder of their own, so that only
# a user who puts it on PATH replaces those tools.
set(link_folder ${CMAKE_INSTALL_LIBEXECDIR}/symtrail)
if(IS_ABSOLUTE ${link_folder} OR IS_ABSOLUTE ${CMAKE_INSTALL_BINDIR})
  set(installed_program ${CMAKE_INSTALL_FULL_BINDIR}/symtrail)
else()
  file(RELATIVE_PATH installed_program /${link_folder} /${CMAKE_INSTALL_BINDIR}/symtrail)
endif()

set(staged_links ${PROJECT_BINARY_DIR}/generated/links)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links ${staged_links})
foreach(name addr2line asys llvm-addr2line llvm-symbolizer)
  file(CREATE_LINK ../symtrail ${PROJECT_BINARY_DIR}/links/${name} SYMBOLIC)
  file(CREATE_LINK ${installed_program} ${staged_links}/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${staged_links}/ DESTINATION ${link_folder})
