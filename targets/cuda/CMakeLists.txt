tensorc_library(Cuda DEPENDS Gpu SOURCES BackEnd.cpp)

set(TENSORC_FLAGS_nvptx --target=nvptx64-nvidia-cuda -march=sm_50 -Wno-unused-command-line-argument)
tensorc_bitcode(files support nvptx ${PROJECT_SOURCE_DIR}/lib/Runtime/Support/Math.c)
foreach(platform linux-x86_64 linux-aarch64 windows)
  tensorc_bitcode(files cuda ${platform} Runtime/Vendor.c ../gpu/Runtime/Streams.c)
endforeach()
tensorc_embed(tensorcCuda CudaFiles ${files})
