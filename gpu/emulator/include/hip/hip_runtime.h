/* AMD's header of this name adds the language of kernels, which needs AMD's compiler. This one adds nothing. */
#include "hip_runtime_api.h"
