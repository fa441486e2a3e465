# The QEMU plugin of `trace record`, which src/tools/trace/record/record.c embeds.

symtrail_sources(plugin_sources tools/trace/record/plugin)
add_library(symtrail_qemu_plugin MODULE ${plugin_sources}
  src/tools/trace/lib/code.c src/base/error.c src/base/map.c src/base/vec.c)
target_link_libraries(symtrail_qemu_plugin PRIVATE symtrail_flags Threads::Threads)
# QEMU has no sanitizer's runtime to give it. Each event calls into QEMU, so that skips the PLT.
target_compile_options(symtrail_qemu_plugin PRIVATE -fno-sanitize=all -fno-plt)
target_link_options(symtrail_qemu_plugin PRIVATE -fno-sanitize=all LINKER:--strip-debug)

set(plugin ${PROJECT_BINARY_DIR}/qemu-plugin.so)
set_target_properties(symtrail_qemu_plugin PROPERTIES
  PREFIX "" OUTPUT_NAME qemu-plugin LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)
add_dependencies(symtrail_tools symtrail_qemu_plugin)
set_source_files_properties(src/tools/trace/record/record.c PROPERTIES
  COMPILE_DEFINITIONS ST_QEMU_PLUGIN="${plugin}" OBJECT_DEPENDS ${plugin})
