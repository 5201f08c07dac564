cmake_minimum_required(VERSION 3.22)
project(Stoker VERSION 0.1.0 LANGUAGES CXX)

option(STOKER_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(STOKER_PYTHON "Build the Python package, which needs nanobind" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)  # A project that includes this one keeps its own.
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
add_link_options(LINKER:--disable-new-dtags)  # So the path also serves the libraries' own needs.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

include(cmake/Sanitizer.cmake)
include(cmake/Layers.cmake)

# Each layer depends only on those before it.
foreach(layer base ir reference builder import flow passes program cpu cuda engine)
  add_subdirectory(src/${layer})
endforeach()
add_subdirectory(cli)
add_subdirectory(compat/tensorrt)
if(STOKER_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/Install.cmake)

if(STOKER_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
