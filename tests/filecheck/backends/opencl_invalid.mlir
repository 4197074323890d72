// RUN: castwise-opt %s --verify-diagnostics -t opencl

// expected-error @below {{prints ocl IR, not array IR}}
func.func @f(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %y = array.negative %x : f32[n]
  func.return %y : !array.nd<f32[n]>
}
