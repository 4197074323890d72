// RUN: castwise-opt %s -p promote-types,unroll-loops | filecheck %s

func.func @taps(%x: !array.nd<f32[100002]>, %start: !array.nd<f32[100000]>) -> !array.nd<f32[100000]> {
  %r = array.loop [t0 < 3] %start : f32[100000] (%a: f32[100000]) {
    array.check when [t0 == 3] raises "IndexError: never"
    %part = array.view %x at [d0 + t0] : f32[100000]
    %b = array.add %a, %part : f32[100000]
    array.yield %b
  }
  func.return %r : !array.nd<f32[100000]>
}
// CHECK-LABEL: @taps
// CHECK-NEXT: array.view %x at [d0]
// CHECK-NEXT: array.add
// CHECK-NEXT: array.view %x at [d0 + 1]
// CHECK-NEXT: array.add
// CHECK-NEXT: array.view %x at [d0 + 2]
// CHECK-NEXT: array.add
// CHECK-NEXT: func.return

func.func @a_step_fails(%x: !array.nd<f32[100000]>) -> !array.nd<f32[100000]> {
  %r = array.loop [t0 < 3] %x : f32[100000] (%a: f32[100000]) {
    array.check when [t0 == 2] raises "IndexError: at the last step"
    %b = array.negative %a : f32[100000]
    array.yield %b
  }
  func.return %r : !array.nd<f32[100000]>
}
// CHECK-LABEL: @a_step_fails
// CHECK-NEXT: array.loop

func.func @elements_mix(%x: !array.nd<f32[100000]>) -> !array.nd<f32[100000]> {
  %r = array.loop [t0 < 3] %x : f32[100000] (%a: f32[100000]) {
    %back = array.view %a at [99999 - d0] : f32[100000]
    %b = array.add %a, %back : f32[100000]
    array.yield %b
  }
  func.return %r : !array.nd<f32[100000]>
}
// CHECK-LABEL: @elements_mix
// CHECK-NEXT: array.loop
