# Lets the tests fail each of the library's allocations in turn.
if(SYMTRAIL_TESTS)
  set(wrapped malloc calloc realloc strdup strndup mmap64 munmap
    st_arena_alloc st_arena_reserve st_arena_copy)
  list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
  add_executable(failing_allocations tests/internal/failing_allocations.c)
  target_link_libraries(failing_allocations PRIVATE symtrail_tools)
  target_link_options(failing_allocations PRIVATE ${wrapped})
  set_target_properties(failing_allocations PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/internal)
endif()
