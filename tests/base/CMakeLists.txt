udgram_suite(base_support log_test.c netaddr_test.c sized_test.c)
udgram_suite(base_worker worker_test.c census.c)
udgram_suite(base_poller poller_test.c poller_modes_test.c poller_rig.c census.c)
udgram_suite(base_evidence evidence_test.c evidence_samples.c)
udgram_suite(base_thread thread_test.c)
udgram_suite(base_random random_test.c)
target_link_libraries(base_random PRIVATE test_fixture)
set_tests_properties(base_worker base_poller PROPERTIES LABELS threads)

add_executable(base_print_samples print_samples.c evidence_samples.c)
target_link_libraries(base_print_samples PRIVATE udgram_internal)
add_test(NAME base_formats_pass_real_parsers
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-formats $<TARGET_FILE:base_print_samples>)
set_tests_properties(base_formats_pass_real_parsers PROPERTIES SKIP_RETURN_CODE 77)

add_executable(base_no_libev no_libev_test.c)
target_link_libraries(base_no_libev PRIVATE test_runner udgram::udgram ${CMAKE_DL_LIBS})
add_test(NAME base_no_libev COMMAND base_no_libev)
