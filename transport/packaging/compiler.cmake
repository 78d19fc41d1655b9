# Language and flags. All of it is scoped to this project's folders, so a parent project that adds
# udgram with add_subdirectory() or FetchContent sees none of it.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
  -Wmissing-prototypes -Wformat=2 -Wundef -Wvla $<$<BOOL:${UDGRAM_WERROR}>:-Werror>)

if(UDGRAM_SANITIZE)
  add_compile_options(-fsanitize=${UDGRAM_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${UDGRAM_SANITIZE})
endif()
