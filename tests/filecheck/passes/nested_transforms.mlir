// RUN: castwise-opt %s -p promote-types,differentiate --split-input-file --verify-diagnostics | filecheck %s
// RUN: castwise-opt %s -p promote-types,batch --split-input-file | filecheck %s --check-prefix WAITS

func.func @each_gradient(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %stack = array.vmap [t0 < n] : f32[n] {
    %item = array.view %x at [t0] : f32
    %variable = array.watch %item tag 0 : f32
    %y = array.sin %variable : f32
    %one = array.constant 1.0 : f32
    %slope = array.vjp %y, %one, %variable : f32
    array.yield %slope
  }
  func.return %stack : !array.nd<f32[n]>
}
// CHECK-LABEL: @each_gradient
// CHECK-NEXT: %[[SLOPE:.*]] = array.cos %x : f32[n]
// CHECK-NEXT: func.return %[[SLOPE]]
// WAITS-LABEL: @each_gradient
// WAITS-NEXT: array.vmap

// -----

func.func @rule(%x: !array.nd<f32[n]>, %seed: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %variable = array.watch %x tag 0 : f32[n]
  %y = array.floor %variable : f32[n]
  %ruled = array.custom_vjp %y, %variable tag 1 : f32[n] (%g: f32[n]) {
    %bounded = array.tanh %g : f32[n]
    array.yield %bounded
  }
  %slope = array.vjp %ruled, %seed, %variable : f32[n]
  func.return %slope : !array.nd<f32[n]>
}
// CHECK-LABEL: @rule
// CHECK-NEXT: %[[SLOPE:.*]] = array.tanh %seed
// CHECK-NEXT: func.return %[[SLOPE]]

// -----

func.func @no_forward_mode(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %ruled = array.custom_vjp %x, %x tag 1 : f32[n] (%g: f32[n]) {
    %bounded = array.tanh %g : f32[n]
    array.yield %bounded
  }
  %slope = array.jvp %ruled, %x, %x : f32[n]
  func.return %slope : !array.nd<f32[n]>
}
// CHECK: is not linear in its cotangent
