if(NOT TARGET example_sender)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/guest/guest.cmake)

set(run_examples python3 ${CMAKE_CURRENT_SOURCE_DIR}/examples_test.py
  $<TARGET_FILE_DIR:example_sender>)
add_test(NAME examples COMMAND ${run_examples})
set_tests_properties(examples PROPERTIES TIMEOUT 300)
udgram_guest_test(examples_on_verbs ${run_examples} Examples)

foreach(page README docs/embedding)
  cmake_path(GET page FILENAME name)
  string(TOLOWER ${name}_snippets_compile test)
  add_test(NAME ${test}
    COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/snippets_test.py ${CMAKE_C_COMPILER}
      ${PROJECT_SOURCE_DIR}/transport/include ${PROJECT_SOURCE_DIR}/${page}.md)
  set_tests_properties(${test} PROPERTIES LABELS release-only)
endforeach()
