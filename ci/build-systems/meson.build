project('sum', 'c', 'cpp')

executable('sum-c', 'sum.c', dependencies: dependency('mpi', language: 'c'))
executable('sum-cxx', 'sum.cpp', dependencies: dependency('mpi', language: 'cpp'))
