// RUN: castwise-opt %s -p promote-types,push-forward | filecheck %s

func.func @chain_rule(%x: !array.nd<f64[n]>, %t: !array.nd<f64[n]>) -> !array.nd<f64[n]> {
  %y = array.sin %x : f64[n]
  %sums = array.scan add %y axis 0 : f64[n]
  %slope = array.jvp %sums, %x, %t : f64[n]
  func.return %slope : !array.nd<f64[n]>
}
// CHECK-LABEL: @chain_rule
// CHECK-NEXT: %[[COS:.*]] = array.cos %x
// CHECK-NEXT: array.multiply %t, %[[COS]]
// CHECK: %[[SLOPE:.*]] = array.scan add
// CHECK-NEXT: func.return %[[SLOPE]]

func.func @loop(%x: !array.nd<f64[n]>, %t: !array.nd<f64[n]>) -> !array.nd<f64[n]> {
  %variable = array.watch %x tag 0 : f64[n]
  %y = array.loop [t0 < 9] %variable : f64[n] (%now: f64[n]) {
    %next = array.sin %now : f64[n]
    array.yield %next
  }
  %slope = array.jvp %y, %variable, %t : f64[n]
  func.return %slope : !array.nd<f64[n]>
}
// One loop carries the value and its tangent.
// CHECK-LABEL: @loop
// CHECK: array.loop [t0 < 9] %{{.*}}, %t : f64[n], f64[n]
// CHECK-NOT: array.loop
// CHECK-NOT: array.update
// CHECK: func.return

func.func @late_tangent(%x: !array.nd<f64[n]>, %t: !array.nd<f64[n]>) -> !array.nd<f64[n]> {
  %variable = array.watch %x tag 0 : f64[n]
  %y = array.loop [t0 < 9] %variable : f64[n] (%now: f64[n]) {
    %next = array.sin %now : f64[n]
    array.yield %next
  }
  %late = array.multiply %t, %y : f64[n]
  %slope = array.jvp %y, %variable, %late : f64[n]
  func.return %slope : !array.nd<f64[n]>
}
// CHECK-LABEL: @late_tangent
// CHECK: array.loop
// CHECK: %[[LATE:.*]] = array.multiply %t
// CHECK: array.loop [{{.*}}] %{{.*}}, %[[LATE]] : f64[n], f64[n]

func.func @product(%x: !array.nd<f64[n]>, %t: !array.nd<f64[n]>) -> !array.nd<f64> {
  %y = array.reduce multiply %x axes [0] : f64
  %slope = array.jvp %y, %x, %t : f64
  func.return %slope : !array.nd<f64>
}
// An op that is not linear takes the transpose of its adjoint, which differentiate writes out.
// CHECK-LABEL: @product
// CHECK: %[[BACK:.*]] = array.vjp
// CHECK-NEXT: array.vjp %[[BACK]], %t
