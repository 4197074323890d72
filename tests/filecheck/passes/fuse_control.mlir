// RUN: castwise-opt %s -p promote-types,fuse | filecheck %s

func.func @a_branch_updates_the_carried_buffer(%x: !array.nd<f32[n, n]>, %k: !array.nd<i64>) -> !array.nd<f32[n, n]> {
  array.bind [b0 < n] %k
  %r = array.loop [t0 < n] %x : f32[n, n] (%a: f32[n, n]) {
    %b = array.branch when [t0 ne b0] : f32[n, n] {
      %row = array.view %a at [b0, d0] : f32[n]
      %new = array.update %a, %row at [t0, d0] : f32[n, n]
      array.yield %new
    } {
      array.yield %a
    }
    array.yield %b
  }
  func.return %r : !array.nd<f32[n, n]>
}
// CHECK-LABEL: @a_branch_updates_the_carried_buffer
// CHECK-NEXT: kernel.bind [b0 < n] %k
// CHECK-NEXT: [[A:%.*]] = kernel.alloc : f32[n, n]
// CHECK: kernel.steps [t0 < n] {
// CHECK-NEXT: kernel.choose when [t0 ne b0] {
// CHECK-NEXT: kernel.launch [i0 < n]
// CHECK-NEXT: [[V:%.*]] = kernel.load [[A]] at b0 * n + i0 position [b0, i0]
// CHECK-NEXT: kernel.store [[V]], [[A]] at i0 + n * t0 position [t0, i0]
// CHECK-NOT: kernel.launch
// CHECK: func.return [[A]]

func.func @carried_values_change_places(%x: !array.nd<f32[n]>, %y: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %r, %s = array.loop [t0 < 9] %x, %y : f32[n], f32[n] (%a: f32[n], %b: f32[n]) {
    array.yield %b, %a
  }
  func.return %r : !array.nd<f32[n]>
}
// CHECK-LABEL: @carried_values_change_places
// CHECK: kernel.steps [t0 < 9] {
// CHECK-NEXT: kernel.alloc
// CHECK-COUNT-3: kernel.move
// CHECK-NOT: kernel.launch

func.func @an_index_out_of_range_fails_only_if_it_is_reached(%x: !array.nd<f32[n]>, %c: !array.nd<bool>, %y: !array.nd<f32>) -> !array.nd<f32> attributes {array.sizes = #array.bindings<[n = 5]>} {
  %r = array.branch %c : f32 {
    %v = array.view %x at [7] : f32
    array.yield %v
  } {
    array.yield %y
  }
  func.return %r : !array.nd<f32>
}
// CHECK-LABEL: @an_index_out_of_range_fails_only_if_it_is_reached
// CHECK: kernel.choose %c {
// CHECK-NEXT: kernel.check raises "IndexError: an index is out of range
