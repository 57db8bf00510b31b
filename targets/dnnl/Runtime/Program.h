// How the compiler describes a region to the runtime.
//
// A region's call has its inputs and its outputs, and then two attributes:
// `program`, a list of integers, and `reals`, a list of floats. The tensors are
// numbered in the call's order, and those inside the region follow.
//
//   program = tensor count, step count, step...
//   step    = kind, operand count, operand..., count, integer...,
//             count, activation...
//   operand = role, tensor, flags, rank, dimension...
//
// The first operand is the source and the last the destination. For each step,
// `reals` has an epsilon, and then an alpha and a beta for each activation.
#pragma once

// NOLINTBEGIN(performance-enum-size): this is C too.

enum { MostAxes = 6, MostOperands = 6, MostActivations = 4 };

/// A window is its strides, its sizes, its dilations less one, and its padding
/// before and after.
enum StepKind {
  StepConvolution, ///< Its integers are a window.
  StepMatMul,
  StepPooling, ///< An algorithm and a window.
  StepSoftmax, ///< The axis.
  StepLayerNorm,
  StepBatchNorm,
  StepPRelu,
};

enum OperandFlag {
  OperandConstant = 1,
  OperandTransposed = 2, ///< Its last two axes are swapped in memory.
  OperandLastUse = 4,
};

// From here on the numbers are oneDNN's, but for RoleAddend.

enum OperandRole {
  RoleAddend = 0, ///< Is added to the result, before the activations.
  RoleSource = 1,
  RoleDestination = 17,
  RoleWeights = 33,
  RoleBias = 41,
  RoleMean = 49,
  RoleVariance = 50,
  RoleScale = 51,
  RoleShift = 52,
  RoleScratchpad = 80,
};

enum Algorithm {
  ConvolutionDirect = 0x1,
  EltwiseRelu = 0x1f,
  EltwiseTanh = 0x2f,
  EltwiseGeluErf = 0x30,
  EltwiseHardSwish = 0x70,
  EltwiseLinear = 0x7f,
  EltwiseLogistic = 0xaf,
  EltwiseGeluTanh = 0xcf,
  EltwiseClip = 0xff,
  PoolingMax = 0x1ff,
  PoolingAverageWithPadding = 0x2ff,
  PoolingAverage = 0x3ff,
};

// NOLINTEND(performance-enum-size)
