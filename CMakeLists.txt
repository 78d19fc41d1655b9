cmake_minimum_required(VERSION 3.21)
project(udgram VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Datagram messaging over RDMA UD that survives a stalled send queue")

option(UDGRAM_BUILD_TOOLS "Build udperf and the examples" ${PROJECT_IS_TOP_LEVEL})
option(UDGRAM_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(UDGRAM_WERROR "Treat warnings as errors" OFF)
set(UDGRAM_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
  -Wmissing-prototypes -Wformat=2 -Wundef -Wvla $<$<BOOL:${UDGRAM_WERROR}>:-Werror>)
if(UDGRAM_SANITIZE)
  add_compile_options(-fsanitize=${UDGRAM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${UDGRAM_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
find_library(EV_LIBRARY ev REQUIRED)

# The library's objects, with their internals visible: what the libraries and the tests link.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS watchdog/*.c poller/*.c transport/*.c)
add_library(udgram_objects OBJECT ${library_sources})
set_target_properties(udgram_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
add_library(udgram_objects_usage INTERFACE)
target_include_directories(udgram_objects_usage INTERFACE . transport/include)
target_link_libraries(udgram_objects_usage INTERFACE PkgConfig::RDMA ${EV_LIBRARY} Threads::Threads)
target_link_libraries(udgram_objects PUBLIC udgram_objects_usage)

add_library(udgram SHARED)
target_link_libraries(udgram PRIVATE udgram_objects)
target_include_directories(udgram PUBLIC transport/include)
add_library(udgram::udgram ALIAS udgram)

if(UDGRAM_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(UDGRAM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
