tensorc_library(Cpu DEPENDS CodeGen Schedule SOURCES
  BackEnd.cpp Contraction.cpp Pipeline.cpp Tiling.cpp Vectors.cpp)

set(core ${PROJECT_SOURCE_DIR}/lib/Runtime)
tensorc_embed_bitcode(tensorcCpu CpuRuntime
  ${core}/Arguments.c ${core}/Call.c ${core}/Errors.c ${core}/Memory.c
  ${core}/Session.c ${core}/Weights.c Runtime/Features.c Runtime/Threads.c)
tensorc_embed_bitcode(tensorcCpu Runner ${core}/Runner.c)
