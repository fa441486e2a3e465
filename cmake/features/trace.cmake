# libsymtrail-trace, which simulators embed. It holds all that it needs of libsymtrail.

set(tool_objects $<TARGET_OBJECTS:symtrail_tools>)
add_library(symtrail_trace_static STATIC $<TARGET_OBJECTS:symtrail_objects>
  "$<FILTER:${tool_objects},INCLUDE,\\.dir/[./]*src/(print|profile_data|target|tools/trace)/>")
add_dependencies(symtrail_trace_static symtrail_tools)

# The linker takes from the archive what these folders need.
add_library(symtrail_trace_shared SHARED
  "$<FILTER:${tool_objects},INCLUDE,\\.dir/[./]*src/tools/trace/lib/>")
target_link_libraries(symtrail_trace_shared PRIVATE symtrail_tools)

foreach(library symtrail_trace_static symtrail_trace_shared)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${SYMTRAIL_LIBRARIES})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME symtrail-trace LINKER_LANGUAGE C)
endforeach()

set(trace_exports ${PROJECT_SOURCE_DIR}/src/tools/trace/lib/exports.map)
target_link_options(symtrail_trace_shared PRIVATE LINKER:--version-script=${trace_exports})
set_target_properties(symtrail_trace_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${trace_exports})
