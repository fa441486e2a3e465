# The fuzz targets, as one program with all of symtrail in it. `make fuzz` builds and runs it.
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/fuzz/*.c)
if(SYMTRAIL_SANITIZE MATCHES fuzzer)
  get_target_property(program_sources symtrail SOURCES)
  list(FILTER program_sources EXCLUDE REGEX /main\\.c$)
  add_executable(fuzzer ${fuzz_sources} ${program_sources})
  target_include_directories(fuzzer PRIVATE $<TARGET_PROPERTY:symtrail,INCLUDE_DIRECTORIES>)
  target_compile_definitions(fuzzer PRIVATE $<TARGET_PROPERTY:symtrail,COMPILE_DEFINITIONS>)
  target_link_libraries(fuzzer PRIVATE symtrail_tools)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

  # Tracing comparisons finds the constants that a parser looks for. Elsewhere it only takes time.
  symtrail_sources(not_parsers base table module symbolize frames rust profile_data print
    tools/crash/cause tools/crash/group tools/crash/output tools/crash/resolve
    tools/async/output tools/async/snapshot unwind)
  set_source_files_properties(${not_parsers} PROPERTIES
    COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
elseif(SYMTRAIL_TESTS)
  # Never built here: it gives the linter their flags.
  add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_libraries(fuzz_targets PRIVATE symtrail_flags)
endif()
