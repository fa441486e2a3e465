# Lets the tests hand the async views trees that no program would give.
if(SYMTRAIL_TESTS)
  add_executable(write_async tests/models/write_async.c)
  target_link_libraries(write_async PRIVATE symtrail_tools)
  set_target_properties(write_async PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/models)
endif()
