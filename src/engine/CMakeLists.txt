find_program(FLATC flatc REQUIRED)
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/file/manifest.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/manifest_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --gen-object-api -o ${generated} ${schema}
  DEPENDS ${schema})
add_custom_target(stoker_manifest DEPENDS ${generated}/manifest_generated.h)

stoker_layer(engine stoker_import stoker_flow stoker_cpu stoker_cuda)
add_dependencies(stoker_engine stoker_manifest)
target_include_directories(stoker_engine SYSTEM PRIVATE ${generated})
set_property(SOURCE devices.cc PROPERTY COMPILE_DEFINITIONS STOKER_VERSION="${PROJECT_VERSION}")

# The shared library is the layers behind the public API, and exports nothing else.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(stoker SHARED $<TARGET_OBJECTS:stoker_engine> $<TARGET_OBJECTS:stoker_base>)
add_library(Stoker::stoker ALIAS stoker)
target_link_libraries(stoker PRIVATE stoker_engine)
target_include_directories(stoker PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(stoker PUBLIC cxx_std_20)
target_link_options(stoker PRIVATE LINKER:--version-script=${exports})
set_target_properties(stoker PROPERTIES LINK_DEPENDS ${exports} SOVERSION ${PROJECT_VERSION_MAJOR})
