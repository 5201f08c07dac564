# Components: `runtime` (libstoker and the stoker command), `sdk` (headers, the CMake package and the
# TensorRT interface), and on request `libraries` and `python`.
include(CMakePackageConfigHelpers)

install(TARGETS stoker_cli DESTINATION bin COMPONENT runtime)
install(TARGETS stoker EXPORT Stoker
        LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT sdk
        INCLUDES DESTINATION include)
install(DIRECTORY include/stoker DESTINATION include COMPONENT sdk)
install(FILES LICENSE THIRD_PARTY.md DESTINATION share/doc/stoker COMPONENT runtime)

install(EXPORT Stoker FILE StokerConfig.cmake NAMESPACE Stoker:: DESTINATION lib/cmake/Stoker
        COMPONENT sdk)
write_basic_package_version_file(StokerConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/StokerConfigVersion.cmake DESTINATION lib/cmake/Stoker
        COMPONENT sdk)

install(SCRIPT cmake/CarryLibraries.cmake COMPONENT libraries EXCLUDE_FROM_ALL)
