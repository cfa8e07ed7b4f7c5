cmake_minimum_required(VERSION 3.18)
project(sum C CXX Fortran)

find_package(MPI 4.1 REQUIRED)
find_program(EXPECTED_MPIEXEC mpiexec)
if(NOT MPIEXEC_EXECUTABLE STREQUAL EXPECTED_MPIEXEC)
    message(FATAL_ERROR "FindMPI chose ${MPIEXEC_EXECUTABLE}, and not ${EXPECTED_MPIEXEC}")
endif()

add_executable(sum-c sum.c)
target_link_libraries(sum-c MPI::MPI_C)
add_executable(sum-cxx sum.cpp)
target_link_libraries(sum-cxx MPI::MPI_CXX)

if(NOT MPI_Fortran_HAVE_F77_HEADER OR NOT MPI_Fortran_HAVE_F90_MODULE OR NOT MPI_Fortran_HAVE_F08_MODULE)
    message(FATAL_ERROR "FindMPI misses a Fortran binding")
endif()
add_executable(sum-fortran sum.f90)
target_link_libraries(sum-fortran MPI::MPI_Fortran)
