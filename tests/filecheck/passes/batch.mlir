// RUN: castwise-opt %s -p promote-types,batch | filecheck %s

func.func @product(%w: !array.nd<f32[m, k]>, %x: !array.nd<f32[n, k]>) -> !array.nd<f32[n, m]> {
  %stack = array.vmap [t0 < n] : f32[n, m] {
    %row = array.view %x at [t0, d0] : f32[k]
    %shared = array.exp %w : f32[m, k]
    %y = array.contract %shared, %row left [0, 1] right [1] : f32[m]
    array.yield %y
  }
  func.return %stack : !array.nd<f32[n, m]>
}
// CHECK-LABEL: @product
// CHECK-NEXT: %[[W:.*]] = array.exp %w : f32[m, k]
// CHECK-NEXT: %[[Y:.*]] = array.contract %[[W]], %x left [1, 2] right [0, 2] : f32[n, m]
// CHECK-NEXT: func.return %[[Y]]

func.func @position(%x: !array.nd<f32[n, k]>, %at: !array.nd<i64[n]>) -> !array.nd<f32[n, k]> {
  %stack = array.vmap [t0 < n] : f32[n, k] {
    %row = array.view %x at [t0, d0] : f32[k]
    %own = array.view %at at [t0] : i64
    array.bind [b0 < k + 1] %own
    array.check when [b0 >= k] raises "IndexError: out of range"
    %picked = array.view %row at [b0] : f32
    %negated = array.negative %picked : f32
    %changed = array.update %row, %negated at [b0] : f32[k]
    array.yield %changed
  }
  func.return %stack : !array.nd<f32[n, k]>
}
// CHECK-LABEL: @position
// CHECK-NOT: array.bind
// CHECK: %[[ANY:.*]] = array.reduce logical_or
// CHECK-NEXT: array.check %[[ANY]] raises "IndexError: out of range"
// CHECK: array.gather %x, %{{.*}} axis 1 : f32[n, 1]
// CHECK: array.scatter replace %x, %{{.*}} axis 1 unique : f32[n, k]

func.func @counts(%x: !array.nd<f32[n, k]>, %at: !array.nd<i64[n]>) -> !array.nd<f32[n, k]> {
  %stack = array.vmap [t0 < n] : f32[n, k] {
    %row = array.view %x at [t0, d0] : f32[k]
    %own = array.view %at at [t0] : i64
    array.bind [b0 < k] %own
    %last = array.loop [t1 < b0] %row : f32[k] (%now: f32[k]) {
      %total = array.reduce add %now axes [0] : f32
      %next = array.update %now, %total at [t1] : f32[k]
      array.yield %next
    }
    array.yield %last
  }
  func.return %stack : !array.nd<f32[n, k]>
}
// The mask is applied to the written element, and not to the whole row.
// CHECK-LABEL: @counts
// CHECK: array.reduce maximum
// CHECK-NEXT: array.bind [[[MOST:.*]] < {{.*}}]
// CHECK-NEXT: array.loop [t1 < [[MOST]]] %x : f32[n, k]
// CHECK: %[[KEPT:.*]] = array.where %{{.*}} : f32[n]
// CHECK-NEXT: %[[NEXT:.*]] = array.update %{{.*}}, %[[KEPT]] at [d0, t1]
// CHECK-NEXT: array.yield %[[NEXT]]

func.func @sides(%x: !array.nd<f32[n, k]>, %at: !array.nd<i64[n]>) -> !array.nd<f32[n, k]> {
  %stack = array.vmap [t0 < n] : f32[n, k] {
    %row = array.view %x at [t0, d0] : f32[k]
    %own = array.view %at at [t0] : i64
    %large = array.constant 100 : i64
    %zero = array.constant 0 : i64
    %rare = array.greater %own, %large : bool
    %positive = array.greater %own, %zero : bool
    %y = array.branch %positive : f32[k] {
      array.check %rare raises "ValueError: too large"
      %sine = array.sin %row : f32[k]
      array.yield %sine
    } {
      array.yield %row
    }
    array.yield %y
  }
  func.return %stack : !array.nd<f32[n, k]>
}
// CHECK-LABEL: @sides
// CHECK-NOT: array.branch
// CHECK: array.bitwise_and
// CHECK: array.check
// CHECK: %[[SINE:.*]] = array.sin %x
// CHECK: array.where %{{.*}}, %[[SINE]], %x : f32[n, k]

func.func @ragged(%x: !array.nd<f32[n, k]>, %at: !array.nd<i64[n]>) -> !array.nd<f32[n]> {
  %stack = array.vmap [t0 < n] : f32[n] {
    %row = array.view %x at [t0, d0] : f32[k]
    %own = array.view %at at [t0] : i64
    array.bind [b0 < k + 1] %own
    %head = array.view %row at [d0] : f32[b0]
    %total = array.reduce add %head axes [0] : f32
    %y = array.sin %total : f32
    array.yield %y
  }
  func.return %stack : !array.nd<f32[n]>
}
// CHECK-LABEL: @ragged
// CHECK: %[[TOTALS:.*]] = array.loop [{{.*}} < n]
// CHECK: array.bind
// CHECK: array.reduce add %{{.*}} axes [0] : f32
// CHECK: }
// CHECK-NEXT: array.sin %[[TOTALS]] : f32[n]
