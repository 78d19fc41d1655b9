# The device on a mock of libibverbs and librdmacm, which takes their place at link time. A test
# belongs here only if model/ cannot show it.
udgram_suite(verbs_mock rig.c test_open.c test_send.c test_receive.c test_recovery.c test_cm.c
  test_commands.c test_failures.c test_without_cm.c test_providers.c mock/machine.c mock/device.c
  mock/cq.c mock/qp.c mock/cm.c)
target_link_libraries(verbs_mock PRIVATE test_fixture)
foreach(call malloc calloc reallocarray eventfd epoll_create1 epoll_ctl pthread_create
    getifaddrs freeifaddrs)
  target_link_options(verbs_mock PRIVATE LINKER:--wrap=${call})
endforeach()
set_tests_properties(verbs_mock PROPERTIES LABELS threads)

add_subdirectory(model)
add_subdirectory(real)
