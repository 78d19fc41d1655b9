udgram_suite(settings environment_test.c table_test.c)
target_compile_definitions(settings PRIVATE TUNING_PAGE="${PROJECT_SOURCE_DIR}/docs/tuning.md")
