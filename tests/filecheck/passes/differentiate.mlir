// RUN: castwise-opt %s -p promote-types,differentiate --split-input-file --verify-diagnostics | filecheck %s

func.func @chain_rule(%x: !array.nd<f32[n]>, %g: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %0 = array.watch %x tag 0 : f32[n]
  %1 = array.sin %0 : f32[n]
  %2 = array.vjp %1, %g, %0 : f32[n]
  func.return %2 : !array.nd<f32[n]>
}
// CHECK: @chain_rule
// CHECK-NEXT: %0 = array.cos %x : f32[n]
// CHECK-NEXT: %1 = array.multiply %g, %0 : f32[n]
// CHECK-NEXT: func.return %1

// -----

func.func @masked_loss(%gain: !array.nd<f32[n]>, %done: !array.nd<bool[n]>) -> !array.nd<f32[n]> {
  %one = array.constant 1 : weak i64
  %seed = array.constant 1.0 : f32
  %0 = array.subtract %one, %done : i64[n]
  %1 = array.multiply %gain, %0 : f32[n]
  %2 = array.reduce add %1 axes [0] : f32
  %3 = array.vjp %2, %seed, %gain : f32[n]
  func.return %3 : !array.nd<f32[n]>
}
// CHECK: @masked_loss
// CHECK-NOT: f64
// CHECK: %[[SLOPE:.*]] = array.cast %{{.*}} : f32[n]
// CHECK-NEXT: func.return %[[SLOPE]]

// -----

func.func @windows_overlap(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %0 = array.view %x at [d0 + d1] : f32[n - 2, 3]
  %1 = array.vjp %0, %0, %x : f32[n]
  func.return %1 : !array.nd<f32[n]>
}
// CHECK: @windows_overlap
// CHECK: array.update %{{.*}} at [d1, d0 + d1] : f32[3, n]
// CHECK-NEXT: array.reduce add %{{.*}} axes [0] : f32[n]

// -----

func.func @integers_carry_nothing(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %0 = array.cast %x : i32[n]
  %1 = array.cast %0 : f32[n]
  %2 = array.vjp %1, %x, %x : f32[n]
  func.return %2 : !array.nd<f32[n]>
}
// CHECK: @integers_carry_nothing
// CHECK-NEXT: %0 = array.constant 0.0 : f32[n]
// CHECK-NEXT: func.return %0

// -----

func.func @made_by_a_later_pass(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  // expected-error @below {{'array.fma' has no derivative}}
  %0 = array.fma %x, %x, %x : f32[n]
  %1 = array.vjp %0, %x, %x : f32[n]
  func.return %1 : !array.nd<f32[n]>
}
