# What `make install` installs and `make deb` packs, besides the files of single features.
include(CMakePackageConfigHelpers)

set(made ${PROJECT_BINARY_DIR}/packaging)
install(TARGETS symtrail)
install(DIRECTORY include/symtrail TYPE INCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# Other projects say symtrail::NAME, whether they find this one installed or fetch it.
function(symtrail_export target name)
  add_library(symtrail::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT symtrail INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

symtrail_export(symtrail_shared symtrail)
symtrail_export(symtrail_static static)
symtrail_export(symtrail_trace_shared trace)
symtrail_export(symtrail_trace_static trace_static)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/symtrail)
install(EXPORT symtrail NAMESPACE symtrail:: FILE symtrail-targets.cmake
  DESTINATION ${package_folder})
write_basic_package_version_file(${made}/symtrail-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES packaging/symtrail-config.cmake ${made}/symtrail-config-version.cmake
  DESTINATION ${package_folder})

# The paths in these are relative to the files, so that the installed tree can move.
file(RELATIVE_PATH include_folder ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(symtrail_pkg_config name description)
  configure_file(packaging/library.pc.in ${made}/${name}.pc @ONLY)
  install(FILES ${made}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

symtrail_pkg_config(symtrail "From addresses to functions, files, lines and inline chains")
symtrail_pkg_config(symtrail-trace "Tracing and DiffTest for RISC-V simulators")

install(FILES packaging/completion.bash RENAME symtrail
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/completion.zsh RENAME _symtrail
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)

# The man pages are made by the program itself, so a cross build needs an emulator for them.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  install(CODE "
    file(REMOVE_RECURSE ${made}/man1)
    file(MAKE_DIRECTORY ${made}/man1)
    execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:symtrail> man-pages
      ${made}/man1 RESULT_VARIABLE failed)
    if(NOT failed)
      execute_process(COMMAND gzip -9nr ${made}/man1 RESULT_VARIABLE failed)
    endif()
    if(failed)
      message(FATAL_ERROR \"The man pages could not be made\")
    endif()")
  install(DIRECTORY ${made}/man1 TYPE MAN)
endif()

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The symtrail maintainers")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "from machine addresses to the story of what a program did")
  set(CPACK_PACKAGE_DESCRIPTION "A symbolizer and its library, with tools for crashes, profiles,
RISC-V traces and async Rust.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
    "libarchive13 | libarchive13t64, libbpf1, libdebuginfod1 | libdebuginfod1t64")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb, qemu-system-misc, qemu-user")
  include(CPack)
endif()
