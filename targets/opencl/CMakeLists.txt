tensorc_library(OpenCl DEPENDS Gpu SOURCES
  BackEnd.cpp Expressions.cpp Kernels.cpp)

foreach(platform ${TENSORC_HOSTED_PLATFORMS})
  tensorc_bitcode(files opencl ${platform} Runtime/Driver.c Runtime/Program.c)
endforeach()
tensorc_embed(tensorcOpenCl OpenClFiles ${files})
