# A sanitizer build lives for one run of a few tests, so it is made to compile fast.
set(STOKER_SANITIZER "" CACHE STRING "What to pass to -fsanitize, such as thread")

if(STOKER_SANITIZER)
  add_compile_options(-fsanitize=${STOKER_SANITIZER} -fno-sanitize-recover=all -g1 -w)
  add_link_options(-fsanitize=${STOKER_SANITIZER})
endif()

# stoker_precompile(TARGET) spares a sanitizer build from parsing the usual headers for each file.
function(stoker_precompile target)
  if(STOKER_SANITIZER)
    target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <map> <memory>
                              <optional> <span> <string> <variant> <vector> <fmt/format.h>)
  endif()
endfunction()
