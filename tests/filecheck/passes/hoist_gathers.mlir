// RUN: castwise-opt %s -p 'promote-types,hoist-gathers' | filecheck %s

func.func @few(%p: !array.nd<f32[1000, 100]>, %i: !array.nd<i64[1000, 1]>) -> !array.nd<f32[1000, 1]> {
  %logs = array.log %p : f32[1000, 100]
  %y = array.gather %logs, %i axis 1 : f32[1000, 1]
  func.return %y : !array.nd<f32[1000, 1]>
}
// CHECK-LABEL: @few
// CHECK-NEXT: [[PICKED:%.*]] = array.gather %p, %i axis 1 : f32[1000, 1]
// CHECK-NEXT: array.log [[PICKED]] : f32[1000, 1]

func.func @most(%p: !array.nd<f32[1000, 100]>, %i: !array.nd<i64[1000, 90]>) -> !array.nd<f32[1000, 90]> {
  %logs = array.log %p : f32[1000, 100]
  %y = array.gather %logs, %i axis 1 : f32[1000, 90]
  func.return %y : !array.nd<f32[1000, 90]>
}
// CHECK-LABEL: @most
// CHECK-NEXT: array.log %p
// CHECK-NEXT: array.gather
