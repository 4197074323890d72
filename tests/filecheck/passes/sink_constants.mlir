// RUN: castwise-opt %s -p cse | filecheck %s --check-prefix MERGED
// RUN: castwise-opt %s -p cse,sink-constants | filecheck %s

func.func @capped_sum(%x: !array.nd<i32[n]>) -> !array.nd<i32> {
  %out = kernel.alloc : i32
  kernel.launch [] {
    %zero = array.constant 0 : i32
    %ten = array.constant 10 : i32
    %cap = array.square %ten : i32
    %total = kernel.loop [j < n] %zero : i32 {
      %item = kernel.load %x at j : i32
      %capped = array.minimum %item, %cap : i32
      array.yield %capped
    } (%a: i32, %b: i32) {
      %root = array.constant 10 : i32
      %most = array.square %root : i32
      %sum = array.add %a, %b : i32
      %least = array.minimum %sum, %most : i32
      array.yield %least
    }
    kernel.store %total, %out at 0
  }
  func.return %out : !array.nd<i32>
}
// MERGED: } (%a: i32, %b: i32) {
// MERGED-NEXT: %sum = array.add %a, %b
// MERGED-NEXT: %least = array.minimum %sum, %cap

// CHECK: %capped = array.minimum %item, %cap :
// CHECK: } (%a: i32, %b: i32) {
// CHECK-NEXT: [[TEN:%\w+]] = array.constant 10
// CHECK-NEXT: [[CAP:%\w+]] = array.square [[TEN]]
// CHECK-NEXT: %sum = array.add %a, %b
// CHECK-NEXT: %least = array.minimum %sum, [[CAP]]
