# libsymtrail-trace, which simulators embed: src/tools/trace/lib, on top of libsymtrail. The archive
# has libsymtrail's objects too, so that a simulator links one file.

set(trace_objects
  "$<FILTER:$<TARGET_OBJECTS:symtrail_tools>,INCLUDE,\\.dir/[./]*src/tools/trace/lib/>")
add_library(symtrail_trace_static STATIC $<TARGET_OBJECTS:symtrail_objects> ${trace_objects})
add_library(symtrail_trace_shared SHARED ${trace_objects})
target_link_libraries(symtrail_trace_shared PRIVATE symtrail_static)

foreach(library symtrail_trace_static symtrail_trace_shared)
  add_dependencies(${library} symtrail_tools)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${SYMTRAIL_LIBRARIES})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME symtrail-trace LINKER_LANGUAGE C)
endforeach()

# A simulator calls only a part of libsymtrail. This lets the linker leave out the rest.
target_compile_options(symtrail_objects PRIVATE -ffunction-sections -fdata-sections)

set(trace_exports ${PROJECT_SOURCE_DIR}/src/tools/trace/lib/exports.map)
target_link_options(symtrail_trace_shared PRIVATE
  LINKER:--gc-sections,--version-script=${trace_exports})
set_target_properties(symtrail_trace_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${trace_exports})
