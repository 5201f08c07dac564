find_path(STOKER_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include nvidia/cu13/include
          DOC "The folder with cuda.h, of CUDA 12.3 or later")
find_file(STOKER_NVRTC NAMES libnvrtc.so.13 libnvrtc.so.12 HINTS ENV CUDA_HOME /usr/local/cuda
          PATH_SUFFIXES lib64 lib DOC "Where to look for NVRTC if the loader doesn't find it")

if(NOT STOKER_CUDA_INCLUDE_DIR)
  message(STATUS "No cuda.h: Stoker will run on the CPU only")
  add_library(stoker_cuda STATIC absent.cc cache.cc)
  target_link_libraries(stoker_cuda PUBLIC stoker_program)
  return()
endif()

stoker_layer(cuda stoker_program ${CMAKE_DL_LIBS})
target_compile_definitions(stoker_cuda PRIVATE STOKER_HAS_CUDA)
target_include_directories(stoker_cuda SYSTEM PRIVATE ${STOKER_CUDA_INCLUDE_DIR})
set_source_files_properties(codegen/nvrtc.cc PROPERTIES
                            COMPILE_DEFINITIONS "STOKER_NVRTC=\"${STOKER_NVRTC}\"")

# Users have NVRTC but no toolkit, so the library carries its device headers.
file(GLOB headers CONFIGURE_DEPENDS kernels/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(entries "")
foreach(header ${headers})
  cmake_path(GET header FILENAME name)
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"cuda(${text})cuda\"},\n")
endforeach()
file(GENERATE OUTPUT device_headers.inc CONTENT "${entries}")
target_include_directories(stoker_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
