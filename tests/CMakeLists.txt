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

# These show internals to the tests that compare them with other tools.
symtrail_programs(tests/internals internals symtrail_tools)

# These see the library as its users do: through the shared one's exports.
symtrail_programs(tests/drivers drivers symtrail_shared Threads::Threads)
symtrail_programs(examples examples symtrail_shared)
if(NOT SYMTRAIL_SANITIZE)
  symtrail_programs(bench bench_drivers symtrail_shared Threads::Threads)
endif()
