# Lets the tests hand the writers profiles that no program would give.
if(SYMTRAIL_TESTS)
  add_executable(write_profile tests/models/write_profile.c)
  target_link_libraries(write_profile PRIVATE symtrail_tools)
  target_link_options(write_profile PRIVATE LINKER:--wrap=calloc,--wrap=realloc)
  set_target_properties(write_profile PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/models)
endif()
