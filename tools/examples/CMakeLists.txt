# Each example is one file, and sees only what an installed udgram would give it.
foreach(example sender receiver membership request_reply)
  add_executable(example_${example} ${example}.c)
  target_link_libraries(example_${example} PRIVATE udgram::udgram)
  set_target_properties(example_${example} PROPERTIES
    OUTPUT_NAME ${example} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
target_link_libraries(example_membership PRIVATE udgram::ev)
