include(${PROJECT_SOURCE_DIR}/tests/guest/guest.cmake)

add_library(conformance_child STATIC child.c)
target_link_libraries(conformance_child PUBLIC test_fixture)

# One program for both devices: the environment says which.
udgram_suite(conformance
  bad_packet_test.c callback_test.c config_test.c driving_test.c false_alarm_test.c group_test.c
  message_test.c mock_peer.c peer_test.c raw_test.c recovery_test.c sending_test.c
  short_cut_test.c)
target_link_libraries(conformance PRIVATE conformance_child)
set_tests_properties(conformance PROPERTIES LABELS threads)
udgram_guest_test(conformance_verbs $<TARGET_FILE:conformance>)

# A program of its own, since its helper threads outlast their endpoints.
udgram_suite(hung_firmware firmware_test.c)
target_link_libraries(hung_firmware PRIVATE test_fixture)
set_tests_properties(hung_firmware PROPERTIES LABELS threads)
udgram_guest_test(hung_firmware_verbs $<TARGET_FILE:hung_firmware>)

udgram_suite(udp_network network_test.c)
target_link_libraries(udp_network PRIVATE conformance_child)
set_tests_properties(udp_network PROPERTIES LABELS netns SKIP_RETURN_CODE 77)

udgram_suite(udp_rails rails_test.c)
target_link_libraries(udp_rails PRIVATE test_fixture)
