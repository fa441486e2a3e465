# The example emulator. It sees the trace library as any user does.
file(GLOB emulator_sources CONFIGURE_DEPENDS examples/emulator/*.c)
add_executable(emulator ${emulator_sources})
target_link_libraries(emulator PRIVATE symtrail_flags symtrail_trace_shared)
set_target_properties(emulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY examples)
