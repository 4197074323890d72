// RUN: castwise-opt %s -p promote-types,bind-scalars | filecheck %s

func.func @two_types(%rate: !array.nd<weak f64>, %x: !array.nd<f32[n]>, %h: !array.nd<f16[n]>)
    -> (!array.nd<f32[n]>, !array.nd<f16[n]>) {
  %0 = array.multiply %x, %rate : f32[n]
  %1 = array.multiply %h, %rate : f16[n]
  func.return %0, %1 : !array.nd<f32[n]>, !array.nd<f16[n]>
}
// CHECK-LABEL: @two_types(%rate: !array.nd<f16> {array.port = #array.port<scalar = true>},
// CHECK-SAME: %rate_1: !array.nd<f32> {array.port = #array.port<source = 0, scalar = true>},
// CHECK-SAME: %x: !array.nd<f32[n]> {array.port = #array.port<source = 1>},
// CHECK-NEXT: array.broadcast %rate_1 : f32[n]
// CHECK-NOT: f64
// CHECK: array.broadcast %rate : f16[n]

func.func @unused(%x: !array.nd<f32[n]>, %rate: !array.nd<weak f64>) -> !array.nd<f32[n]> {
  func.return %x : !array.nd<f32[n]>
}
// CHECK-LABEL: @unused(%x: !array.nd<f32[n]>, %rate: !array.nd<bool> {array.port = #array.port<scalar = true>})
