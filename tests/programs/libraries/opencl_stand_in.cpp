// Only this library's name matters: it is that of NVIDIA's OpenCL driver, which opens GPUs without CUDA.
