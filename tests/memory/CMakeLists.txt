udgram_suite(memory_heap heap_test.c)
udgram_suite(memory_arena arena_test.c fake_device.c)
udgram_suite(memory_reg_pool reg_pool_test.c reg_pool_stress_test.c pool_rig.c fake_device.c)
set_tests_properties(memory_reg_pool PROPERTIES LABELS threads)

# The rest goes through the public API, on both devices.
udgram_suite(memory_endpoint fork_test.c held_test.c limits_test.c zero_copy_test.c)
udgram_suite(memory_scarcity scarcity_test.c pair.c scarcity.c ../base/census.c)
udgram_suite(memory_flat flat_test.c pair.c scarcity.c ../base/census.c)
foreach(request IN ITEMS malloc calloc aligned_alloc strdup realloc reallocarray free mmap
    munmap pthread_create socket eventfd epoll_create1 timerfd_create)
  target_link_options(memory_scarcity PRIVATE -Wl,--wrap=${request})
  target_link_options(memory_flat PRIVATE -Wl,--wrap=${request})
endforeach()

include(${PROJECT_SOURCE_DIR}/tests/guest/guest.cmake)
foreach(suite IN ITEMS memory_endpoint memory_scarcity memory_flat)
  target_link_libraries(${suite} PRIVATE test_fixture)
  set_tests_properties(${suite} PROPERTIES LABELS threads)
  udgram_guest_test(${suite}_on_verbs $<TARGET_FILE:${suite}>)
endforeach()
set_tests_properties(memory_flat PROPERTIES LABELS "slow;release-only")
set_property(TEST memory_flat_on_verbs memory_scarcity_on_verbs
  APPEND PROPERTY LABELS slow release-only)
if(TARGET udperf)
  udgram_guest_test(memory_memlock_on_verbs --unprivileged
    ${CMAKE_CURRENT_SOURCE_DIR}/check-memlock $<TARGET_FILE:udperf>)
endif()
