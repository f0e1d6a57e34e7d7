pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE lancefs_vfs PkgConfig::CRITERION)

# Each file in tools/ is a program that the Python tests drive.
file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.c)
foreach(source ${tool_sources})
  get_filename_component(tool ${source} NAME_WE)
  add_executable(${tool} ${source})
  target_link_libraries(${tool} PRIVATE lancefs_vfs)
endforeach()
pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3)
target_link_libraries(minimal_daemon PRIVATE PkgConfig::FUSE)

add_subdirectory(fuzz)
