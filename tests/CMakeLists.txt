find_library(CMOCKA cmocka REQUIRED)

# Each C file of a folder becomes the program FOLDER/NAME in the build tree.
function(symtrail_programs folder result)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    string(MAKE_C_IDENTIFIER ${folder}/${name} target)
    add_executable(${target} ${source})
    target_link_libraries(${target} PRIVATE symtrail_flags ${ARGN})
    set_target_properties(${target} PROPERTIES
      OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    list(APPEND targets ${target})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

symtrail_programs(tests/unit unit_tests symtrail_tools ${CMOCKA})
foreach(test ${unit_tests})
  add_test(NAME ${test} COMMAND ${test})
endforeach()

# These show internals to the tests, or hand them what no real program would.
symtrail_programs(tests/internal internals symtrail_tools)
target_link_options(tests_internal_write_profile PRIVATE LINKER:--wrap=calloc,--wrap=realloc)
foreach(name malloc calloc realloc strdup strndup mmap64 munmap
    st_arena_alloc st_arena_reserve st_arena_copy)
  target_link_options(tests_internal_failing_allocations PRIVATE LINKER:--wrap=${name})
endforeach()

# These see the library as its users do: through the shared one's exports.
symtrail_programs(tests/drivers drivers symtrail_shared Threads::Threads)
symtrail_programs(examples examples symtrail_shared)
if(NOT SYMTRAIL_SANITIZE)
  symtrail_programs(bench bench_drivers symtrail_shared Threads::Threads)
  target_link_libraries(bench_inflate PRIVATE ${SYMTRAIL_LIB_isal})
endif()
