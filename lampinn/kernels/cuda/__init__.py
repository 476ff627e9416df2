"""The fused CUDA backend. Its kernels are compiled by NVRTC at first use."""
