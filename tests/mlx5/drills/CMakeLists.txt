if(NOT TARGET udperf)
  return()
endif()

add_test(NAME mlx5_drills COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/test_drills.py
  $<TARGET_FILE_DIR:mlx5_model> $<TARGET_FILE:udperf>)
set_tests_properties(mlx5_drills PROPERTIES LABELS mlx5 TIMEOUT 900)
udgram_allow_cleaning_up(mlx5_drills)
