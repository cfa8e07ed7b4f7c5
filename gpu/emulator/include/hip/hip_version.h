/* Which release of ROCm the headers are. `mpicc --emulate-gpu hip5` defines CANELE_ROCM as 5. */
#ifndef CANELE_HIP_VERSION_H
#define CANELE_HIP_VERSION_H

#ifndef CANELE_ROCM
#define CANELE_ROCM 7
#endif

#define HIP_VERSION_MAJOR CANELE_ROCM
#define HIP_VERSION_MINOR (CANELE_ROCM == 5 ? 2 : CANELE_ROCM == 6 ? 2 : 1)
#define HIP_VERSION_PATCH 0
#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000 + HIP_VERSION_PATCH)

#endif
