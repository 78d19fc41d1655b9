include(mlx5.cmake)
udgram_require(mlx5 infiniband/mlx5dv.h libibverbs-dev rdma-core-devel)
include_directories(${PROJECT_SOURCE_DIR})

set(shared_state fabric/fabric.c fabric/address.c fabric/fault.c fabric/misuse.c)

# The model is preloaded into programs that have no sanitizer, so it cannot have one itself. In a
# program that has ASan, its copies to and from the program's buffers are still checked.
add_library(mlx5_model MODULE ${shared_state} fabric/link.c fabric/route.c
  adapter/cq.c adapter/doorbell.c adapter/engine.c adapter/events.c adapter/memory.c
  adapter/objects.c adapter/qp.c adapter/receive.c adapter/send.c adapter/symptoms.c
  adapter/teardown.c adapter/wqe.c
  driver/destroy.c driver/device.c driver/file.c driver/queues.c driver/resources.c driver/shim.c)
set_target_properties(mlx5_model PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_options(mlx5_model PRIVATE -fno-sanitize=all -fno-strict-aliasing)
target_link_options(mlx5_model PRIVATE -fno-sanitize=all LINKER:-z,defs)
target_include_directories(mlx5_model SYSTEM PRIVATE ${UDGRAM_MLX5_INCLUDE_DIR})
target_link_libraries(mlx5_model PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# For C tests that cause faults; see control/control.h.
add_library(mlx5_control STATIC ${shared_state} control/control.c)
target_include_directories(mlx5_control PUBLIC ${PROJECT_SOURCE_DIR})

add_executable(mlx5-ctl control/main.c control/sysfs.c)
target_link_libraries(mlx5-ctl PRIVATE mlx5_control)
add_dependencies(mlx5_model mlx5-ctl)

add_subdirectory(tests)
add_subdirectory(drills)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(direct)
endif()
