// RUN: castwise-opt %s -p promote-types | filecheck %s
// RUN: castwise-opt %s -p promote-types,promote-types | filecheck %s

func.func @cast_then_broadcast(%x: !array.nd<f32[n, m]>, %row: !array.nd<i8[m]>) -> !array.nd<f32[n, m]> {
  %0 = array.add %x, %row : f32[n, m]
  func.return %0 : !array.nd<f32[n, m]>
}
// CHECK-LABEL: @cast_then_broadcast
// CHECK-SAME: explicit = true
// CHECK-NEXT: [[CAST:%.*]] = array.cast %row : f32[m]
// CHECK-NEXT: [[ALL:%.*]] = array.broadcast [[CAST]] : f32[n, m]
// CHECK-NEXT: array.add %x, [[ALL]] : f32[n, m]

func.func @stable_invents_no_double(%x: !array.nd<f32[n]>, %k: !array.nd<i64[n]>) -> !array.nd<f32[n]> {
  %0 = array.multiply %x, %k : f32[n]
  func.return %0 : !array.nd<f32[n]>
}
// CHECK-LABEL: @stable_invents_no_double
// CHECK-NEXT: [[K:%.*]] = array.cast %k : f32[n]
// CHECK-NEXT: array.multiply %x, [[K]] : f32[n]

func.func @numpy_does(%x: !array.nd<f32[n]>, %k: !array.nd<i64[n]>) -> !array.nd<f64[n]>
    attributes {array.options = #array.options<promotion = numpy>} {
  %0 = array.multiply %x, %k : f64[n]
  func.return %0 : !array.nd<f64[n]>
}
// CHECK-LABEL: @numpy_does
// CHECK-NEXT: [[X:%.*]] = array.cast %x : f64[n]
// CHECK-NEXT: [[K:%.*]] = array.cast %k : f64[n]
// CHECK-NEXT: array.multiply [[X]], [[K]] : f64[n]

func.func @bool_computes_in_float(%flag: !array.nd<bool[n]>) -> !array.nd<f32[n]> {
  %0 = array.arccos %flag : f32[n]
  func.return %0 : !array.nd<f32[n]>
}
// CHECK-LABEL: @bool_computes_in_float
// CHECK-NEXT: [[F:%.*]] = array.cast %flag : f32[n]
// CHECK-NEXT: array.arccos [[F]] : f32[n]

func.func @python_number_is_rounded(%h: !array.nd<f16[n]>) -> !array.nd<f16[n]> {
  %0 = array.constant 0.1 : weak f64
  %1 = array.multiply %h, %0 : f16[n]
  func.return %1 : !array.nd<f16[n]>
}
// CHECK-LABEL: @python_number_is_rounded
// CHECK-NEXT: [[C:%.*]] = array.constant 0.0999755859375 : f16[n]
// CHECK-NEXT: array.multiply %h, [[C]] : f16[n]

func.func @sum_widens(%x: !array.nd<i8[n]>) -> !array.nd<i64> {
  %0 = array.reduce add %x axes [0] : i64
  func.return %0 : !array.nd<i64>
}
// CHECK-LABEL: @sum_widens
// CHECK-NEXT: [[WIDE:%.*]] = array.cast %x : i64[n]
// CHECK-NEXT: array.reduce add [[WIDE]] axes [0] : i64

func.func @mixed_signs_compare_exactly(%a: !array.nd<i64[n]>, %b: !array.nd<u64[n]>) -> !array.nd<bool[n]> {
  %0 = array.less %a, %b : bool[n]
  func.return %0 : !array.nd<bool[n]>
}
// CHECK-LABEL: @mixed_signs_compare_exactly
// CHECK-NOT: f64
// CHECK: [[A:%.*]] = array.cast %a : u64[n]
// CHECK-NEXT: array.less [[A]], %b : bool[n]
