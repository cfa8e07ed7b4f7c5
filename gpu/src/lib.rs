//! Canelé's pointer classifier, device staging and pack kernels.
