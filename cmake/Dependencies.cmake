# Sets SYMTRAIL_LIBRARIES to what libsymtrail links.

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
set(SYMTRAIL_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})

function(symtrail_require library header package)
  find_library(SYMTRAIL_LIB_${library} ${library})
  find_path(SYMTRAIL_INCLUDE_${library} ${header})
  if(NOT SYMTRAIL_LIB_${library} OR NOT SYMTRAIL_INCLUDE_${library})
    message(FATAL_ERROR "lib${library} was not found; Debian and Ubuntu have it in ${package}")
  endif()
  target_include_directories(symtrail_flags SYSTEM INTERFACE ${SYMTRAIL_INCLUDE_${library}})
  set(SYMTRAIL_LIBRARIES ${SYMTRAIL_LIBRARIES} ${SYMTRAIL_LIB_${library}} PARENT_SCOPE)
endfunction()

# Each shared library costs a command 0.2 ms at its start, a tenth of one lookup's whole time.
find_library(SYMTRAIL_ARCHIVE_zstd libzstd.a)
find_library(SYMTRAIL_ARCHIVE_lzma liblzma.a)

symtrail_require(isal isa-l/igzip_lib.h libisal-dev)
symtrail_require(zstd zstd.h libzstd-dev)
symtrail_require(lzma lzma.h liblzma-dev)
symtrail_require(iberty libiberty/demangle.h libiberty-dev)

# Only the commands use these two. libarchive is loaded when an archive is met.
find_library(SYMTRAIL_LIB_jansson NAMES libjansson.a jansson)
find_path(SYMTRAIL_INCLUDE_jansson jansson.h)
find_path(SYMTRAIL_INCLUDE_archive archive.h)
if(SYMTRAIL_LIB_jansson AND SYMTRAIL_INCLUDE_jansson AND SYMTRAIL_INCLUDE_archive)
  target_include_directories(symtrail_flags SYSTEM INTERFACE
    ${SYMTRAIL_INCLUDE_jansson} ${SYMTRAIL_INCLUDE_archive})
elseif(NOT SKBUILD)
  message(FATAL_ERROR
    "Jansson or libarchive was not found; Debian and Ubuntu have libjansson-dev and libarchive-dev")
endif()
