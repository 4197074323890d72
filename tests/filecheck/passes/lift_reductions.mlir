// RUN: castwise-opt %s -p promote-types,lift-reductions | filecheck %s

func.func @count_rises(%x: !array.nd<f32[n]>) -> !array.nd<i64> {
  %zero = array.constant 0 : i64
  %one = array.constant 1 : i64
  %count = array.loop [t0 < n - 1] %zero : i64 (%a: i64) {
    %left = array.view %x at [t0] : f32
    %right = array.view %x at [t0 + 1] : f32
    %rises = array.less %left, %right : bool
    %b = array.branch %rises : i64 {
      %more = array.add %a, %one : i64
      array.yield %more
    } {
      array.yield %a
    }
    array.yield %b
  }
  func.return %count : !array.nd<i64>
}
// CHECK-LABEL: @count_rises
// CHECK-NOT: array.loop
// CHECK: array.view %x at [d0 + 1] : f32[max(n - 1, 0)]
// CHECK: [[TERMS:%.*]] = array.where
// CHECK-NEXT: array.reduce add [[TERMS]] axes [0] : i64
// CHECK-NEXT: func.return

func.func @largest(%x: !array.nd<f32[n]>, %start: !array.nd<f32>) -> !array.nd<f32> {
  %best = array.loop [t0 < n] %start : f32 (%a: f32) {
    %item = array.view %x at [t0] : f32
    %larger = array.greater %item, %a : bool
    %b = array.where %larger, %item, %a : f32
    array.yield %b
  }
  func.return %best : !array.nd<f32>
}
// The second reduction finds the sign of the first zero.
// CHECK-LABEL: @largest
// CHECK-NOT: array.loop
// CHECK: array.reduce maximum {{.*}} : f32
// CHECK: array.reduce maximum {{.*}} : i64

func.func @float_sum(%x: !array.nd<f32[n]>, %start: !array.nd<f32>) -> !array.nd<f32> {
  %total = array.loop [t0 < n] %start : f32 (%a: f32) {
    %item = array.view %x at [t0] : f32
    %b = array.add %a, %item : f32
    array.yield %b
  }
  func.return %total : !array.nd<f32>
}
// CHECK-LABEL: @float_sum
// CHECK-NEXT: array.loop [t0 < n] %start

func.func @fast_element(%c: !array.nd<f32[2]>, %x: !array.nd<f32[n, m]>) -> !array.nd<f32[2]>
    attributes {array.options = #array.options<fast_math = true>} {
  %all = array.loop [t0 < n] %c : f32[2] (%a: f32[2]) {
    %row = array.loop [t1 < m] %a : f32[2] (%b: f32[2]) {
      %total = array.view %b at [1] : f32
      %item = array.view %x at [t0, t1] : f32
      %less = array.subtract %total, %item : f32
      %written = array.update %b, %less at [1] : f32[2]
      array.yield %written
    }
    array.yield %row
  }
  func.return %all : !array.nd<f32[2]>
}
// CHECK-LABEL: @fast_element
// CHECK-NOT: array.loop
// CHECK: array.reduce add {{.*}} axes [1] : f32[n]
// CHECK: array.reduce add {{.*}} axes [0] : f32
// CHECK: array.update %c, {{.*}} at [1]

func.func @python_int(%x: !array.nd<i64[n]>, %start: !array.nd<i64>) -> !array.nd<i64> {
  %zero = array.constant 0 : i64
  %total = array.loop [t0 < n] %start : i64 (%a: i64) {
    %item = array.view %x at [t0] : i64
    %sum = array.add %a, %item : i64
    %left = array.bitwise_xor %a, %sum : i64
    %right = array.bitwise_xor %item, %sum : i64
    %both = array.bitwise_and %left, %right : i64
    %wrapped = array.less %both, %zero : bool
    array.check %wrapped raises "OverflowError: too large"
    array.yield %sum
  }
  func.return %total : !array.nd<i64>
}
// CHECK-LABEL: @python_int
// CHECK-NOT: array.loop
// CHECK: array.reduce add %x axes [0]
// CHECK: array.check {{.*}} raises "OverflowError: too large"

func.func @looked_up(%x: !array.nd<i32[n]>, %start: !array.nd<i32>) -> !array.nd<i32> {
  %bits = array.loop [t0 < n] %start : i32 (%a: i32) {
    %at = array.view %x at [t0] : i32
    array.bind [b0 < n] %at
    %item = array.view %x at [b0] : i32
    %b = array.bitwise_xor %a, %item : i32
    array.yield %b
  }
  func.return %bits : !array.nd<i32>
}
// CHECK-LABEL: @looked_up
// CHECK: [[TERMS:%.*]] = array.loop [[[T:t[0-9]+]] < n] {{.*}} : i32[n]
// CHECK: array.update {{.*}} at [[[T]]] : i32[n]
// CHECK: array.reduce bitwise_xor [[TERMS]] axes [0]

func.func @triangle(%k: !array.nd<i64>) -> !array.nd<i64> {
  array.bind [b0 < 1000000] %k
  %total = array.loop [t0 < b0 - 1] %k : i64 (%a: i64) {
    %row = array.loop [t1 < min(t0, 2)] %a : i64 (%b: i64) {
      %term = array.index t0 + t1 : i64
      %sum = array.add %b, %term : i64
      array.yield %sum
    }
    array.yield %row
  }
  func.return %total : !array.nd<i64>
}
// No array is as long as this loop, so a stored term is the total of a run of steps.
// CHECK-LABEL: @triangle
// CHECK: array.loop {{.*}}65536
// CHECK: array.loop
// CHECK: array.reduce add
// CHECK: array.update
// CHECK: array.reduce add

func.func @running_total(%x: !array.nd<i32[n]>, %start: !array.nd<i32>) -> !array.nd<i32[n]> {
  %total, %sums = array.loop [t0 < n] %start, %x : i32, i32[n] (%a: i32, %out: i32[n]) {
    %item = array.view %x at [t0] : i32
    %b = array.add %a, %item : i32
    %written = array.update %out, %b at [t0] : i32[n]
    array.yield %b, %written
  }
  func.return %sums : !array.nd<i32[n]>
}
// CHECK-LABEL: @running_total
// CHECK-NEXT: array.loop [t0 < n] %start, %x
