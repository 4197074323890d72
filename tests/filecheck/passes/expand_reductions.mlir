// RUN: castwise-opt %s -p promote-types,expand-reductions | filecheck %s

func.func @half_sums_wide(%x: !array.nd<f16[n, m]>) -> !array.nd<f16[m]> {
  %0 = array.reduce add %x axes [0] : f16[m]
  func.return %0 : !array.nd<f16[m]>
}
// CHECK-LABEL: @half_sums_wide
// CHECK-NEXT: [[WIDE:%.*]] = array.cast %x : f32[n, m]
// CHECK-NEXT: [[ZERO:%.*]] = array.constant 0.0 : f32
// CHECK-NEXT: [[SUM:%.*]] = array.fold [[WIDE]], [[ZERO]] axes [0] : f32[m]
// CHECK-NEXT: array.add
// CHECK: array.cast [[SUM]] : f16[m]

func.func @identity_is_the_lowest(%x: !array.nd<i8[n]>) -> !array.nd<i8> {
  %0 = array.reduce maximum %x axes [0] : i8
  func.return %0 : !array.nd<i8>
}
// CHECK-LABEL: @identity_is_the_lowest
// CHECK-NEXT: [[LOWEST:%.*]] = array.constant -128 : i8
// CHECK-NEXT: array.fold %x, [[LOWEST]] axes [0] : i8
// CHECK-NEXT: array.maximum

func.func @argmax_carries_positions(%x: !array.nd<f32[n]>) -> !array.nd<i64> {
  %0 = array.reduce argmax %x axes [0] : i64
  func.return %0 : !array.nd<i64>
}
// CHECK-LABEL: @argmax_carries_positions
// CHECK-SAME: n < 1073741824
// CHECK-NEXT: [[AT:%.*]] = array.index d0 : i32[n]
// CHECK: array.fold %x, [[AT]], {{.*}} axes [0] : f32, i32
// CHECK: array.cast {{.*}} : i64

func.func @deviation_takes_one_pass(%x: !array.nd<f32[n]>) -> !array.nd<f32> {
  %0 = array.reduce deviation %x axes [0] : f32
  func.return %0 : !array.nd<f32>
}
// CHECK-LABEL: @deviation_takes_one_pass
// CHECK: array.fold {{.*}} axes [0] : f32, f32, f32
// CHECK-NOT: array.fold

func.func @scan(%x: !array.nd<i32[1000]>) -> !array.nd<i32[1000]> {
  %0 = array.scan add %x axis 0 : i32[1000]
  func.return %0 : !array.nd<i32[1000]>
}
// CHECK-LABEL: @scan
// CHECK: array.fold %x, {{.*}} axes [0] running unordered : i32[1000]
// CHECK-NOT: array.fold
