// RUN: castwise-opt %s -p promote-types,fuse | filecheck %s

func.func @views_become_addresses(%x: !array.nd<f32[n, m]>, %b: !array.nd<f32[n]>) -> !array.nd<f32[m, n]> {
  %t = array.view %x at [d1, m - 1 - d0] : f32[m, n]
  %y = array.add %t, %b : f32[m, n]
  func.return %y : !array.nd<f32[m, n]>
}
// CHECK-LABEL: @views_become_addresses
// CHECK-NEXT: [[OUT:%.*]] = kernel.alloc : f32[m, n]
// CHECK-NEXT: kernel.launch [i0 < m, i1 < n] {
// CHECK-NEXT: kernel.load %x at i1 * m + m - i0 - 1 : f32
// CHECK-NEXT: kernel.load %b at i1 : f32
// CHECK-NEXT: [[SUM:%.*]] = array.add
// CHECK-NEXT: kernel.store [[SUM]], [[OUT]] at i0 * n + i1

func.func @a_row_is_reduced_then_used(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[n, m]> {
  %s = array.reduce add %x axes [1] : f32[n]
  %c = array.reshape %s : f32[n, 1]
  %y = array.divide %x, %c : f32[n, m]
  func.return %y : !array.nd<f32[n, m]>
}
// CHECK-LABEL: @a_row_is_reduced_then_used
// CHECK: kernel.launch [i0 < n] {
// CHECK: [[TOTAL:%.*]] = kernel.loop [i1 < m]
// CHECK: kernel.loop [i1 < m] {
// CHECK: array.divide {{%.*}}, [[TOTAL]]
// CHECK-NOT: kernel.launch

func.func @siblings_share_a_loop(%x: !array.nd<i32[n]>) -> (!array.nd<i32>, !array.nd<i32>) {
  %low = array.reduce minimum %x axes [0] : i32
  %high = array.reduce maximum %x axes [0] : i32
  func.return %low, %high : !array.nd<i32>, !array.nd<i32>
}
// CHECK-LABEL: @siblings_share_a_loop
// CHECK: kernel.loop [j0 < n] {{.*}} : i32, i32 {
// CHECK-NEXT: [[X:%.*]] = kernel.load %x at j0
// CHECK-NEXT: array.yield [[X]], [[X]]
// CHECK-NOT: kernel.launch

func.func @costly_under_a_broadcast(%x: !array.nd<f32[n, m]>, %b: !array.nd<f32[m]>) -> !array.nd<f32[n, m]> {
  %e = array.exp %b : f32[m]
  %y = array.multiply %x, %e : f32[n, m]
  func.return %y : !array.nd<f32[n, m]>
}
// CHECK-LABEL: @costly_under_a_broadcast
// CHECK: kernel.launch [i0 < m] why "it is broadcast, and would be computed again for each copy"
// CHECK: array.exp
// CHECK: kernel.launch [i0 < n, i1 < m]
// CHECK-NOT: array.exp

func.func @an_update_selects(%x: !array.nd<f32[n]>, %v: !array.nd<f32[3]>) -> !array.nd<f32[n]> {
  %y = array.update %x, %v at [d0 + 1] : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK-LABEL: @an_update_selects
// CHECK-SAME: 3 < n
// CHECK: [[NEW:%.*]] = kernel.load %v at i0 - 1 guarded
// CHECK: [[INSIDE:%.*]] = kernel.test [i0 - 1 >= 0, i0 - 1 < 3]
// CHECK: array.where [[INSIDE]], [[NEW]]

func.func @a_gather_is_clamped(%x: !array.nd<f32[n]>, %k: !array.nd<i32[m]>) -> !array.nd<f32[m]> {
  %y = array.gather %x, %k axis 0 : f32[m]
  func.return %y : !array.nd<f32[m]>
}
// CHECK-LABEL: @a_gather_is_clamped
// CHECK: array.maximum
// CHECK: [[AT:%.*]] = array.minimum
// CHECK: kernel.load %x, [[AT]] at 0

func.func @a_scan_runs_in_order(%x: !array.nd<f32[n, 5]>) -> !array.nd<f32[n, 5]> {
  %y = array.scan add %x axis 1 : f32[n, 5]
  func.return %y : !array.nd<f32[n, 5]>
}
// CHECK-LABEL: @a_scan_runs_in_order
// CHECK: kernel.for [i1 < 5] {{.*}} ([[BEFORE:%.*]]: f32)
// CHECK: [[AFTER:%.*]] = kernel.scan [[BEFORE]]
// CHECK: kernel.store [[AFTER]]
