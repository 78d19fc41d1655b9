find_program(PYTHON3 python3)
if(NOT PYTHON3 OR NOT TARGET example_sender)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/guest/guest.cmake)

set(run_examples ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/examples_test.py
  $<TARGET_FILE_DIR:example_sender>)
add_test(NAME examples COMMAND ${run_examples})
set_tests_properties(examples PROPERTIES TIMEOUT 300)
udgram_guest_test(examples_on_verbs ${run_examples})

add_test(NAME embedding_snippets_compile
  COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/snippets_test.py ${CMAKE_C_COMPILER}
    ${PROJECT_SOURCE_DIR}/transport/include ${PROJECT_SOURCE_DIR}/docs/embedding.md)
set_tests_properties(embedding_snippets_compile PROPERTIES LABELS release-only)
