tensorc_library(Gpu DEPENDS Cpu SOURCES
  BackEnd.cpp DeviceModule.cpp Elements.cpp Placement.cpp Rows.cpp Tiles.cpp)

foreach(platform ${TENSORC_HOSTED_PLATFORMS})
  tensorc_bitcode(files device ${platform} Runtime/Device.c)
endforeach()
tensorc_embed(tensorcGpu GpuFiles ${files})
