# A library may use only those that it DEPENDS on, which the build checks (Layers.cmake).

tensorc_library(Support SOURCES
  Support/Diagnostic.cpp Support/Files.cpp Support/Json.cpp Support/Location.cpp
  Support/Nearest.cpp Support/Parser.cpp Support/Scratch.cpp Support/SourceFile.cpp
  Support/Text.cpp Support/Toml.cpp)

tensorc_library(Sym DEPENDS Support SOURCES
  Sym/Bounds.cpp Sym/Expr.cpp Sym/Simplify.cpp Sym/Text.cpp)

tensorc_library(Scalar DEPENDS Sym SOURCES
  Scalar/Arithmetic.cpp Scalar/DType.cpp Scalar/Parser.cpp Scalar/Printer.cpp
  Scalar/Rewrite.cpp Scalar/Scalar.cpp)

tensorc_library(Tensor DEPENDS Scalar SOURCES
  Tensor/PortScale.cpp
  Tensor/ClassLabels.cpp Tensor/Constant.cpp Tensor/ConstantText.cpp Tensor/Interpreter.cpp
  Tensor/State.cpp Tensor/TensorType.cpp)

tensorc_library(Target DEPENDS Scalar SOURCES
  Target/CompilerMacros.cpp Target/CpuLists.cpp Target/Descriptions.cpp Target/DynamicLinker.cpp
  Target/Platform.cpp Target/Settings.cpp Target/Target.cpp)
file(GLOB presets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/share/targets/*.toml)
tensorc_embed(tensorcTarget Presets ${presets})
set_source_files_properties(Target/Settings.cpp PROPERTIES
  COMPILE_DEFINITIONS TENSORC_VERSION="${PROJECT_VERSION}")

tensorc_library(Graph DEPENDS Tensor SOURCES
  Graph/Attributes.cpp Graph/Builder.cpp Graph/ControlFlow.cpp Graph/Extern.cpp
  Graph/Graph.cpp Graph/Printer.cpp Graph/State.cpp Graph/Tracking.cpp Graph/Verifier.cpp)

tensorc_library(Ops DEPENDS Graph SOURCES
  Ops/Activations.cpp Ops/Attention.cpp Ops/Attributes.cpp Ops/Axes.cpp
  Ops/BlockQuantized.cpp Ops/Casts.cpp Ops/ConvTranspose.cpp Ops/Convolution.cpp Ops/Definition.cpp
  Ops/Einsum.cpp Ops/FusedLayers.cpp Ops/FusedNormalization.cpp Ops/GroupQueryAttention.cpp
  Ops/Lacking.cpp Ops/MultiHeadAttention.cpp Ops/RotaryEmbedding.cpp
  Ops/Elementwise.cpp Ops/Gather.cpp Ops/Loss.cpp Ops/Matrix.cpp
  Ops/Normalization.cpp Ops/Operators.cpp Ops/Ordering.cpp Ops/Pooling.cpp
  Ops/Quantization.cpp Ops/QuantizedLayers.cpp Ops/Random.cpp Ops/Rearranging.cpp
  Ops/Recurrent.cpp Ops/RecurrentDecoders.cpp Ops/Reduction.cpp Ops/Resize.cpp Ops/Sampling.cpp
  Ops/Scatter.cpp Ops/Selection.cpp Ops/Shape.cpp Ops/Signal.cpp Ops/Slicing.cpp
  Ops/Classical.cpp Ops/Forest.cpp Ops/ForestTable.cpp Ops/LinearModels.cpp
  Ops/Preprocessing.cpp Ops/Trees.cpp
  Ops/FixedPoint.cpp Ops/FixedPointLayers.cpp
  Ops/Fourier.cpp Ops/Sorting.cpp Ops/Suppression.cpp Ops/Window.cpp)

tensorc_library(Product DEPENDS Graph SOURCES
  Product/Attention.cpp Product/BlockedWeights.cpp Product/Instruction.cpp Product/PackedWeights.cpp
  Product/Product.cpp Product/Quantization.cpp Product/Signs.cpp)

tensorc_library(UserKernels DEPENDS Product SOURCES
  UserKernels/KernelsFile.cpp UserKernels/ShapeRules.cpp)

tensorc_library(Offload DEPENDS Graph Target SOURCES Offload/Groups.cpp Offload/Partition.cpp)

tensorc_library(FrontendCommon DEPENDS UserKernels Ops SOURCES
  Frontend/Common/Cut.cpp Frontend/Common/ShapeOverrides.cpp)

tensorc_library(Onnx DEPENDS FrontendCommon SOURCES
  Frontend/Onnx/Broadcasts.cpp Frontend/Onnx/Carried.cpp Frontend/Onnx/Classical.cpp
  Frontend/Onnx/ControlFlow.cpp Frontend/Onnx/Count.cpp
  Frontend/Onnx/Forks.cpp Frontend/Onnx/Importer.cpp Frontend/Onnx/Items.cpp
  Frontend/Onnx/Lists.cpp Frontend/Onnx/Loop.cpp Frontend/Onnx/Model.cpp
  Frontend/Onnx/OpenShapes.cpp Frontend/Onnx/Opsets.cpp Frontend/Onnx/Order.cpp
  Frontend/Onnx/Part.cpp Frontend/Onnx/Paths.cpp Frontend/Onnx/Proto.cpp Frontend/Onnx/Quotients.cpp
  Frontend/Onnx/Scan.cpp Frontend/Onnx/Sequences.cpp Frontend/Onnx/Tensor.cpp)

tensorc_library(Mxnet DEPENDS FrontendCommon SOURCES
  Frontend/Mxnet/Arithmetic.cpp Frontend/Mxnet/Attributes.cpp Frontend/Mxnet/Checkpoint.cpp
  Frontend/Mxnet/Layers.cpp Frontend/Mxnet/Mapping.cpp Frontend/Mxnet/Outline.cpp
  Frontend/Mxnet/Params.cpp Frontend/Mxnet/Part.cpp Frontend/Mxnet/Reshape.cpp Frontend/Mxnet/Shapes.cpp
  Frontend/Mxnet/Symbol.cpp Frontend/Mxnet/Windows.cpp)

find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
tensorc_library(Tflite DEPENDS FrontendCommon SOURCES
  Frontend/Tflite/Activations.cpp Frontend/Tflite/Arithmetic.cpp Frontend/Tflite/Builtins.cpp
  Frontend/Tflite/Call.cpp Frontend/Tflite/ControlFlow.cpp Frontend/Tflite/Detection.cpp
  Frontend/Tflite/Images.cpp Frontend/Tflite/Importer.cpp Frontend/Tflite/Layers.cpp
  Frontend/Tflite/Model.cpp Frontend/Tflite/Pruning.cpp
  Frontend/Tflite/Recurrent.cpp Frontend/Tflite/Reductions.cpp Frontend/Tflite/Shapes.cpp
  Frontend/Tflite/Slicing.cpp Frontend/Tflite/Softmax.cpp Frontend/Tflite/Table.cpp
  Frontend/Tflite/Tensor.cpp Frontend/Tflite/Tflite.cpp Frontend/Tflite/Variables.cpp)
target_include_directories(tensorcTflite SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})
# Only the headers are needed, as no number is parsed from text.
target_compile_definitions(tensorcTflite PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)

tensorc_library(Frontend DEPENDS Mxnet Onnx Tflite Target SOURCES
  Frontend/Formats.cpp Frontend/GraphParser.cpp)

tensorc_library(Loop DEPENDS Product Target SOURCES
  Loop/AddKernel.cpp Loop/Bands.cpp Loop/Cleanup.cpp Loop/Loop.cpp Loop/Lower.cpp
  Loop/LowerBands.cpp Loop/LowerControlFlow.cpp Loop/Multiply.cpp Loop/Parser.cpp
  Loop/PlanMemory.cpp Loop/Printer.cpp Loop/Private.cpp Loop/Storage.cpp Loop/Traffic.cpp
  Loop/Verifier.cpp)

tensorc_library(Pass DEPENDS Loop Offload UserKernels SOURCES
  Pass/Choices.cpp Pass/KeptNodes.cpp Pass/PassRunner.cpp)

tensorc_library(Transforms DEPENDS Ops Pass SOURCES
  Transforms/AppendInPlace.cpp
  Transforms/CommonSubexpressions.cpp Transforms/DeadCode.cpp Transforms/Exactness.cpp
  Transforms/Expand.cpp Transforms/FoldBatchNorm.cpp Transforms/FoldConstants.cpp
  Transforms/FoldingPlan.cpp Transforms/Fuse.cpp Transforms/GatherConstants.cpp
  Transforms/GuessSizes.cpp
  Transforms/Layout.cpp Transforms/LowerPrecision.cpp Transforms/Offload.cpp Transforms/Recipes.cpp
  Transforms/Recognize.cpp Transforms/Requantize.cpp Transforms/Rewriter.cpp
  Transforms/SplitFusedConv.cpp Transforms/SplitStatistics.cpp Transforms/WidenStatistics.cpp)

tensorc_library(Schedule DEPENDS Pass SOURCES
  Schedule/Contraction.cpp Schedule/KernelBuilder.cpp Schedule/Nest.cpp Schedule/Pieces.cpp Schedule/Point.cpp
  Schedule/Schedule.cpp Schedule/Sums.cpp Schedule/Updates.cpp Schedule/WeightPool.cpp)

tensorc_library(MachineCode DEPENDS Target SOURCES
  MachineCode/Hardening.cpp MachineCode/MachineCode.cpp MachineCode/MaskFaults.cpp
  MachineCode/Modules.cpp MachineCode/StackDepth.cpp MachineCode/StandIns.cpp)
set(files)
tensorc_bitcode(files support linux-armv7 Runtime/Support/Integers.c)
tensorc_bitcode(files support android-armv7 Runtime/Support/Integers.c)
foreach(platform IN LISTS TENSORC_BARE_PLATFORMS)
  tensorc_bitcode(files support ${platform} Runtime/Support/Math.c)
endforeach()
tensorc_embed(tensorcMachineCode SupportFiles ${files})
add_executable(tensorc-prebuild MachineCode/Prebuild.cpp)
target_link_libraries(tensorc-prebuild PRIVATE tensorcMachineCode)

add_subdirectory(Runtime)
add_subdirectory(Run/Programs)

tensorc_library(CodeGen DEPENDS MachineCode Pass SOURCES
  CodeGen/Arithmetic.cpp CodeGen/Conversions.cpp CodeGen/Description.cpp
  CodeGen/CxxHelpers.cpp CodeGen/DebugInfo.cpp
  CodeGen/Descriptor.cpp CodeGen/DeviceKernels.cpp CodeGen/Emitter.cpp CodeGen/Encode.cpp
  CodeGen/EntryPoints.cpp CodeGen/Expressions.cpp CodeGen/Externals.cpp
  CodeGen/Header.cpp CodeGen/HostEmitter.cpp CodeGen/HostModule.cpp
  CodeGen/Indices.cpp CodeGen/Kernels.cpp CodeGen/Math.cpp CodeGen/MatrixUnit.cpp CodeGen/Memory.cpp
  CodeGen/ParallelEmitter.cpp CodeGen/Products.cpp CodeGen/Program.cpp CodeGen/RuntimeLibrary.cpp
  CodeGen/Subnormals.cpp CodeGen/UserCode.cpp CodeGen/WideMath.cpp)
target_link_libraries(tensorcCodeGen PRIVATE tensorcRuntime)
tensorc_embed(tensorcCodeGen CodeGenFiles ${CMAKE_CURRENT_SOURCE_DIR}/Runtime/Abi.h
  ${CMAKE_CURRENT_SOURCE_DIR}/Runtime/CxxHelpers.h)

tensorc_library(Link DEPENDS CodeGen SOURCES
  Link/Artifact.cpp Link/DataObjects.cpp Link/ElfFiles.cpp Link/Imports.cpp
  Link/Link.cpp Link/UserFiles.cpp Link/Weights.cpp)
target_link_libraries(tensorcLink PRIVATE tensorcLld)
if(TENSORC_STATIC)
  target_sources(tensorcLink PRIVATE Link/LeftOut.cpp)
  set_source_files_properties(Link/LeftOut.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

tensorc_library(TensorIO DEPENDS Onnx SOURCES
  TensorIO/Decoders.cpp TensorIO/Images.cpp TensorIO/Npy.cpp TensorIO/Npz.cpp
  TensorIO/TensorFiles.cpp)
tensorc_link_packages(tensorcTensorIO libexif libjpeg libpng minizip)

tensorc_library(Run DEPENDS Frontend Link TensorIO SOURCES
  Run/Compare.cpp Run/Inputs.cpp Run/Launch.cpp Run/Programs.cpp Run/Runner.cpp)
target_link_libraries(tensorcRun PRIVATE tensorcPrograms)

tensorc_library(Compile DEPENDS Run Transforms SOURCES
  Compile/ArtifactBuilder.cpp Compile/BackEnd.cpp Compile/Compile.cpp Compile/Depfile.cpp
  Compile/Budgets.cpp Compile/EsModule.cpp Compile/Pixels.cpp Compile/Tarball.cpp
  Compile/InnerTensors.cpp Compile/Input.cpp Compile/PassNames.cpp Compile/Plan.cpp
  Compile/Precision.cpp Compile/Remarks.cpp Compile/Setup.cpp Compile/SharedWeights.cpp
  Compile/TuningRecords.cpp Compile/UserCode.cpp)
tensorc_embed(tensorcCompile EsModuleFiles
  ${CMAKE_CURRENT_SOURCE_DIR}/Compile/EsModule.mjs ${CMAKE_CURRENT_SOURCE_DIR}/Compile/EsModule.d.mts)

tensorc_library(Tune DEPENDS Compile Schedule SOURCES
  Tune/Bench.cpp Tune/Search.cpp Tune/Tasks.cpp Tune/Trials.cpp Tune/Tuner.cpp)
