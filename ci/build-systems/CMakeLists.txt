cmake_minimum_required(VERSION 3.18)
project(sum C CXX)

find_package(MPI 4.1 REQUIRED)
find_program(EXPECTED_MPIEXEC mpiexec)
if(NOT MPIEXEC_EXECUTABLE STREQUAL EXPECTED_MPIEXEC)
    message(FATAL_ERROR "FindMPI chose ${MPIEXEC_EXECUTABLE}, and not ${EXPECTED_MPIEXEC}")
endif()

add_executable(sum-c sum.c)
target_link_libraries(sum-c MPI::MPI_C)
add_executable(sum-cxx sum.cpp)
target_link_libraries(sum-cxx MPI::MPI_CXX)
