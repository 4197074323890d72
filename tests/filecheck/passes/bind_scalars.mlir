// RUN: castwise-opt %s -p promote-types,bind-scalars --split-input-file --verify-diagnostics | filecheck %s

func.func @two_types(%rate: !array.nd<weak f64>, %x: !array.nd<f32[n]>, %h: !array.nd<f16[n]>)
    -> (!array.nd<f32[n]>, !array.nd<f16[n]>) {
  %0 = array.multiply %x, %rate : f32[n]
  %1 = array.multiply %h, %rate : f16[n]
  func.return %0, %1 : !array.nd<f32[n]>, !array.nd<f16[n]>
}
// CHECK: @two_types
