udgram_suite(memory_heap heap_test.c)
udgram_suite(memory_arena arena_test.c fake_device.c)
udgram_suite(memory_reg_pool reg_pool_test.c reg_pool_stress_test.c pool_rig.c fake_device.c)
set_tests_properties(memory_reg_pool PROPERTIES LABELS threads)
