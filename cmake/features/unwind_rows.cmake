# Shows the unwinder's compiled rules to the tests that compare them with binutils'.
if(SYMTRAIL_TESTS)
  add_executable(unwind_rows tests/internal/unwind_rows.c)
  target_link_libraries(unwind_rows PRIVATE symtrail_tools)
  set_target_properties(unwind_rows PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/internal)
endif()
