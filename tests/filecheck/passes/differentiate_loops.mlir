// RUN: castwise-opt %s -p promote-types,differentiate | filecheck %s

// The forward loop stores the one element that each step squares. The backward one works in place.
func.func @recurrence(%x: !array.nd<f32[n]>, %g: !array.nd<f32[n]>) -> (!array.nd<f32[n]>, !array.nd<f32[n]>) {
  %r = array.loop [t0 < n - 1] %x : f32[n] (%a: f32[n]) {
    array.check when [t0 == 77] raises "IndexError: no"
    %u = array.view %a at [t0] : f32
    %s = array.square %u : f32
    %b = array.update %a, %s at [t0 + 1] : f32[n]
    array.yield %b
  }
  %slope = array.vjp %r, %g, %x : f32[n]
  func.return %r, %slope : !array.nd<f32[n]>, !array.nd<f32[n]>
}
// CHECK:      %1, %2 = array.loop [t0 < n - 1] %x, %0 : f32[n], f32[max(n - 1, 0)]
// CHECK-NEXT:   array.check
// CHECK-NEXT:   %5 = array.view %3 at [t0] : f32
// CHECK-NEXT:   array.update %4, %5 at [t0]
// CHECK:      array.loop [t1 < n - 1] %g : f32[n]
// CHECK-NEXT:   array.check {{.*}} when [n - t1 - 2 == 77]
// CHECK-NEXT:   array.view %2 at [n - t1 - 2] : f32
// CHECK:        [[OLD:%[0-9]+]] = array.view [[G:%[0-9]+]] at [n - t1 - 2] : f32
// CHECK-NEXT:   [[SUM:%[0-9]+]] = array.add [[OLD]], {{.*}} : f32
// CHECK-NEXT:   array.update [[G]], [[SUM]] at [n - t1 - 2]

// A linear step needs no forward run at all.
func.func @linear(%x: !array.nd<f32[n]>, %w: !array.nd<f32[m]>) -> !array.nd<f32> {
  %one = array.constant 1.0 : f32
  %first = array.view %x at [0] : f32
  %r = array.loop [t0 < m] %first : f32 (%a: f32) {
    %k = array.view %w at [t0] : f32
    %b = array.multiply %a, %k : f32
    array.yield %b
  }
  %slope = array.vjp %r, %one, %first : f32
  func.return %slope : !array.nd<f32>
}
// CHECK:      @linear
// CHECK-NEXT: %0 = array.constant 1.0
// CHECK-NEXT: %1 = array.loop [t1 < m] %0 : f32
// CHECK-NEXT:   array.view %w at [m - t1 - 1]
// CHECK-NOT:  array.loop

// Only the side that was taken is gone back over.
func.func @sides(%x: !array.nd<f32[n]>, %c: !array.nd<bool>, %g: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %r = array.branch %c : f32[n] {
    %s = array.sin %x : f32[n]
    array.yield %s
  } {
    array.yield %x
  }
  %slope = array.vjp %r, %g, %x : f32[n]
  func.return %slope : !array.nd<f32[n]>
}
// CHECK:      @sides
// CHECK-NEXT: array.branch %c : f32[n] {
// CHECK-NEXT:   array.cos %x
// CHECK:      } {
// CHECK-NEXT:   array.yield %g
