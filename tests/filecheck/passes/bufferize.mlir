// RUN: castwise-opt %s -p promote-types,bufferize | filecheck %s

func.func @only_what_changes_and_is_used_is_carried(%x: !array.nd<f32[n]>, %y: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %r, %same, %unused = array.loop [t0 < 9] %x, %y, %y : f32[n], f32[n], f32[n] (%a: f32[n], %b: f32[n], %c: f32[n]) {
    %sum = array.add %a, %b : f32[n]
    %other = array.add %c, %a : f32[n]
    array.yield %sum, %b, %other
  }
  func.return %r : !array.nd<f32[n]>
}
// CHECK-LABEL: @only_what_changes_and_is_used_is_carried
// CHECK-NEXT: array.loop [t0 < 9] %x : f32[n] ([[A:%.*]]: f32[n]) {
// CHECK-NEXT: [[SUM:%.*]] = array.add [[A]], %y
// CHECK-NEXT: array.yield [[SUM]]

func.func @a_view_goes_in_and_costly_work_comes_out(%x: !array.nd<f32[n, n]>, %y: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %diagonal = array.view %x at [d0, d0] : f32[n]
  %r = array.loop [t0 < n] %y : f32[n] (%a: f32[n]) {
    %same = array.exp %y : f32[n]
    %row = array.view %x at [t0, d0] : f32[n]
    %moving = array.exp %row : f32[n]
    %0 = array.multiply %a, %diagonal : f32[n]
    %1 = array.add %0, %same : f32[n]
    %2 = array.add %1, %moving : f32[n]
    array.yield %2
  }
  func.return %r : !array.nd<f32[n]>
}
// CHECK-LABEL: @a_view_goes_in_and_costly_work_comes_out
// CHECK-NEXT: array.exp %y
// CHECK-NEXT: array.loop
// CHECK-NEXT: array.view %x at [t0, d0]
// CHECK-NEXT: array.exp
// CHECK-NEXT: array.view %x at [d0, d0]

func.func @a_view_stays_before_an_update_of_its_source(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %own = array.negative %x : f32[n]
  %first = array.view %own at [0] : f32
  %r = array.loop [t0 < n] %own : f32[n] (%a: f32[n]) {
    %b = array.update %a, %first at [t0] : f32[n]
    array.yield %b
  }
  func.return %r : !array.nd<f32[n]>
}
// CHECK-LABEL: @a_view_stays_before_an_update_of_its_source
// CHECK: array.view
// CHECK-NEXT: array.loop
// CHECK-NEXT: array.update

func.func @a_write_through_a_row(%x: !array.nd<f32[n, n]>, %v: !array.nd<f32>, %bad: !array.nd<bool>) -> !array.nd<f32[n, n]> {
  %r = array.loop [t0 < n] %x : f32[n, n] (%a: f32[n, n]) {
    %row = array.view %a at [t0, d0] : f32[n]
    %minus = array.negative %v : f32
    array.check when [t0 == 7] raises "IndexError: first"
    array.check %bad raises "ValueError: second"
    %new = array.update %row, %minus at [0] : f32[n]
    %b = array.update %a, %new at [t0, d0] : f32[n, n]
    array.yield %b
  }
  func.return %r : !array.nd<f32[n, n]>
}
// CHECK-LABEL: @a_write_through_a_row
// CHECK-NEXT: array.loop
// CHECK-NEXT: array.check raises "IndexError: first" when [t0 == 7]
// CHECK-NEXT: array.negative
// CHECK-NEXT: array.update {{.*}} at [t0, 0]
// CHECK-NEXT: array.check %bad
// CHECK-NEXT: array.yield

func.func @an_array_that_is_only_chosen(%x: !array.nd<f32[n]>, %y: !array.nd<f32[n]>, %hits: !array.nd<bool[m]>) -> !array.nd<f32[n]> {
  %r = array.loop [t0 < m] %x : f32[n] (%a: f32[n]) {
    %hit = array.view %hits at [t0] : bool
    %b = array.branch %hit : f32[n] {
      array.yield %y
    } {
      array.yield %a
    }
    array.yield %b
  }
  func.return %r : !array.nd<f32[n]>
}
// CHECK-LABEL: @an_array_that_is_only_chosen
// CHECK: array.loop [t0 < m] %{{.*}} : i32
// CHECK: array.where %{{.*}}, %y, %x
