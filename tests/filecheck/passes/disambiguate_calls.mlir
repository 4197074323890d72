// RUN: castwise-opt %s -p 'promote-types,disambiguate-calls{target=nvidia}' | filecheck %s

func.func @keeps_nan(%a: !array.nd<f32[n]>, %b: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %y = array.maximum %a, %b : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK-LABEL: @keeps_nan
// CHECK-NEXT: array.greater %a, %b
// CHECK-NEXT: array.not_equal %a, %a
// CHECK-NEXT: %[[FIRST:.*]] = array.bitwise_or
// CHECK-NEXT: array.where %[[FIRST]], %a, %b : f32[n]

func.func @relu(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %zero = array.constant 0 : weak i64
  %y = array.maximum %x, %zero : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK-LABEL: @relu
// CHECK-NEXT: %[[ZERO:.*]] = array.constant 0.0 : f32[n]
// CHECK-NEXT: %[[LOW:.*]] = array.less_equal %x, %[[ZERO]]
// CHECK-NEXT: array.where %[[LOW]], %[[ZERO]], %x

func.func @eighth(%x: !array.nd<i32[n]>) -> !array.nd<i32[n]> {
  %eight = array.constant 8 : weak i64
  %y = array.floor_divide %x, %eight : i32[n]
  func.return %y : !array.nd<i32[n]>
}
// CHECK-LABEL: @eighth
// CHECK-NEXT: %[[THREE:.*]] = array.constant 3 : i32[n]
// CHECK-NEXT: array.c_shift_right %x, %[[THREE]]

func.func @loops(%a: !array.nd<u16[n]>, %b: !array.nd<u16[n]>) -> !array.nd<u16[n]> {
  %y = array.gcd %a, %b : u16[n]
  func.return %y : !array.nd<u16[n]>
}
// CHECK-LABEL: @loops
// CHECK: array.repeat {{.*}} times 16
// CHECK-NOT: array.gcd

func.func @in_a_fold(%p: !array.nd<bool[n]>) -> !array.nd<bool> {
  %false = array.constant false : bool
  %any = array.fold %p, %false axes [0] : bool (%a: bool, %b: bool) {
    %either = array.add %a, %b : bool
    array.yield %either
  }
  func.return %any : !array.nd<bool>
}
// CHECK-LABEL: @in_a_fold
// CHECK: array.fold
// CHECK-NEXT: array.bitwise_or
