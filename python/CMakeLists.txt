find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS binding/module.cc binding/tensors.cc)
target_link_libraries(_core PRIVATE stoker)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY stoker INSTALL_RPATH $ORIGIN/lib)
install(TARGETS _core DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
file(GLOB licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${licence} DESTINATION share/doc/stoker RENAME nanobind.copyright COMPONENT python
        EXCLUDE_FROM_ALL)

# The build folder holds a whole package, so PYTHONPATH=build/python needs no installation.
set(package ${CMAKE_CURRENT_BINARY_DIR}/stoker)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS stoker/*)
foreach(file ${files} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
