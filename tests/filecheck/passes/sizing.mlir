// RUN: castwise-opt %s -p 'promote-types,fuse{target=nvidia},expand-routines,map-loops' | filecheck %s

func.func @positions(%m: !array.nd<bool[100000]>, %count: !array.nd<i64>) -> !array.nd<i32[b0]> {
  array.bind [b0 < 100001] %count
  %0 = array.nonzero %m : i32[b0]
  func.return %0 : !array.nd<i32[b0]>
}
// A name in a result's shape becomes sizing.
// CHECK-LABEL: @positions
// CHECK: kernel.bind [b0 < 100001] %count sizing
// CHECK: kernel.launch [i0 < 3125]
// CHECK: kernel.scan
// CHECK: kernel.alloc : i32[b0]
// CHECK: kernel.launch [i0 < 3126]
// CHECK: array.bitwise_count

func.func @short_steps(%m: !array.nd<bool[20]>, %count: !array.nd<i64>, %x: !array.nd<i32>) -> !array.nd<i32> {
  %r = array.loop [t0 < 100] %x : i32 (%total: i32) {
    array.bind [b0 < 21] %count sizing
    %0 = array.nonzero %m : i32[b0]
    %1 = array.reduce add %0 axes [0] : i32
    %2 = array.add %total, %1 : i32
    array.yield %2
  }
  func.return %r : !array.nd<i32>
}
// With a modest bound it is not, and the loop runs in a kernel.
// CHECK-LABEL: @short_steps
// CHECK-NOT: kernel.bind
// CHECK: kernel.rounds
