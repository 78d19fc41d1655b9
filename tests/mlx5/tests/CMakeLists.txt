add_library(mlx5_rig STATIC rig.c)
target_link_libraries(mlx5_rig PUBLIC test_runner mlx5_control udgram::mlx5 udgram::ibverbs)
add_dependencies(mlx5_rig mlx5_model)

add_executable(mlx5_model_ib test_traffic.c test_checks.c test_direct.c test_faults.c)
target_link_libraries(mlx5_model_ib PRIVATE mlx5_rig)
udgram_mlx5_test(mlx5_model_ib --ports ib,ib $<TARGET_FILE:mlx5_model_ib>)

add_executable(mlx5_model_roce test_roce.c)
target_link_libraries(mlx5_model_roce PRIVATE mlx5_rig)
udgram_mlx5_test(mlx5_model_roce --ports roce,roce --planes 2 --mtu 1024
  $<TARGET_FILE:mlx5_model_roce>)
set_property(TEST mlx5_model_roce APPEND PROPERTY LABELS threads)

add_executable(mlx5_misuser misuser.c)
target_link_libraries(mlx5_misuser PRIVATE udgram::ibverbs)
add_test(NAME mlx5_model_tools COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/test_tools.py
  $<TARGET_FILE_DIR:mlx5_model> $<TARGET_FILE:mlx5_misuser>)
set_tests_properties(mlx5_model_tools PROPERTIES LABELS mlx5 SKIP_RETURN_CODE 77 TIMEOUT 900)
