# Run at installation: puts beside what is installed the libraries that not every Linux has, each
# with its distribution's copyright file.
set(root $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${root}/bin/stoker RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|pthread|rt|gcc_s|stdc\\+\\+)\\.so")

foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  if(EXISTS ${root}/lib/${name})
    continue()
  endif()
  file(REAL_PATH ${library} content)  # A wheel can't hold links.
  file(COPY_FILE ${content} ${root}/lib/${name})

  execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  list(APPEND packages ${package})
endforeach()

# These are compiled in.
list(APPEND packages libcli11-dev libflatbuffers-dev libprotozero-dev nlohmann-json3-dev)
foreach(package ${packages})
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${root}/share/doc/stoker/${package}.copyright)
  endif()
endforeach()
