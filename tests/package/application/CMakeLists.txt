# A user's project. It fetches udgram from UDGRAM_URL if that is set, and otherwise finds it.
cmake_minimum_required(VERSION 3.21)
project(application LANGUAGES C)

if(UDGRAM_URL)
  include(FetchContent)
  FetchContent_Declare(udgram GIT_REPOSITORY ${UDGRAM_URL} GIT_TAG main)
  FetchContent_MakeAvailable(udgram)

  get_directory_property(folders DIRECTORY ${udgram_SOURCE_DIR} SUBDIRECTORIES)
  get_directory_property(foreign_targets DIRECTORY ${udgram_SOURCE_DIR} BUILDSYSTEM_TARGETS)
  list(FILTER foreign_targets EXCLUDE REGEX "^udgram")
  if(folders OR foreign_targets OR CMAKE_BUILD_TYPE)
    message(FATAL_ERROR "udgram leaked: ${folders} ${foreign_targets} ${CMAKE_BUILD_TYPE}")
  endif()
else()
  find_package(udgram 0.1 REQUIRED)
endif()

add_executable(receiver receiver.c)
target_link_libraries(receiver PRIVATE udgram::udgram)
add_executable(sender sender.c)
target_link_libraries(sender PRIVATE udgram::static)
