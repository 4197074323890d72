// RUN: castwise-opt %s -p 'promote-types,cheapen-math{target=nvidia}' | filecheck %s

func.func @half_a_cube(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %three = array.constant 3 : weak i64
  %two = array.constant 2 : weak i64
  %cube = array.power %x, %three : f32[n]
  %y = array.divide %cube, %two : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK-LABEL: @half_a_cube
// CHECK-NEXT: %[[SQUARE:.*]] = array.multiply %x, %x
// CHECK-NEXT: %[[CUBE:.*]] = array.multiply %[[SQUARE]], %x
// CHECK-NEXT: %[[HALF:.*]] = array.constant 0.5
// CHECK-NEXT: array.multiply %[[CUBE]], %[[HALF]]

func.func @one_reduction(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %sine = array.sin %x : f32[n]
  %cosine = array.cos %x : f32[n]
  %y = array.add %sine, %cosine : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK-LABEL: @one_reduction
// CHECK: %[[LARGE:.*]] = array.unlikely
// CHECK-NEXT: array.where %[[LARGE]]
// CHECK-NOT: array.fma
// CHECK: array.where %[[LARGE]]

func.func @no_float16_is_large(%x: !array.nd<f16[n]>) -> !array.nd<f16[n]> {
  %y = array.sin %x : f16[n]
  func.return %y : !array.nd<f16[n]>
}
// CHECK-LABEL: @no_float16_is_large
// CHECK-NOT: array.sin
// CHECK: func.return

func.func @for_a_float16(%x: !array.nd<f32[n]>) -> !array.nd<f16[n]> {
  %gamma = array.constant 2.2 : weak f64
  %curve = array.power %x, %gamma : f32[n]
  %y = array.cast %curve : f16[n]
  func.return %y : !array.nd<f16[n]>
}
// CHECK-LABEL: @for_a_float16
// CHECK: array.native_log2
// CHECK: array.exp2
// CHECK-NEXT: array.cast

func.func @bytes(%x: !array.nd<u8[n]>) -> !array.nd<f32[n]> {
  %top = array.constant 255 : weak i64
  %y = array.divide %x, %top : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK-LABEL: @bytes
// CHECK-NOT: array.divide
// CHECK-COUNT-2: array.fma
// CHECK-NEXT: func.return
