tensorc_library(Rocm DEPENDS Gpu Link SOURCES BackEnd.cpp Search.cpp)

foreach(platform linux-x86_64 linux-aarch64 windows)
  tensorc_bitcode(files rocm ${platform} Runtime/Vendor.c ../gpu/Runtime/Streams.c)
endforeach()
tensorc_embed(tensorcRocm RocmFiles ${files})
