// RUN: castwise-opt %s -p 'promote-types,legalize-sorts{target=cpu}' | filecheck %s

func.func @keys(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %y = array.sort %x axis 0 : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK-LABEL: @keys
// CHECK: array.bitcast %x : u32[n]
// CHECK: array.sort {{%.*}} axis 0 : u32[n]
// CHECK: array.bitcast {{%.*}} : f32[n]

func.func @first(%x: !array.nd<u32[m, 900]>) -> !array.nd<i32[m, 5]> {
  %order = array.sort %x axis 1 positions : i32[m, 900]
  %y = array.view %order at [d0, d1] : i32[m, 5]
  func.return %y : !array.nd<i32[m, 5]>
}
// CHECK-LABEL: @first
// CHECK-NEXT: [[FIRST:%.*]] = array.sort %x axis 1 positions : i32[m, 5]
// CHECK-NEXT: func.return [[FIRST]]

func.func @last(%x: !array.nd<u32[900]>) -> !array.nd<u32[3]> {
  %order = array.sort %x axis 0 : u32[900]
  %y = array.view %order at [899 - d0] : u32[3]
  func.return %y : !array.nd<u32[3]>
}
// CHECK-LABEL: @last
// CHECK-NEXT: [[TURNED:%.*]] = array.invert %x
// CHECK-NEXT: [[FIRST:%.*]] = array.sort [[TURNED]] axis 0 : u32[3]
// CHECK-NEXT: array.invert [[FIRST]]

func.func @ranks(%x: !array.nd<u32[n]>, %r: !array.nd<i64[2]>) -> !array.nd<u32[2]> {
  %order = array.sort %x axis 0 : u32[n]
  %y = array.gather %order, %r axis 0 : u32[2]
  func.return %y : !array.nd<u32[2]>
}
// CHECK-LABEL: @ranks
// CHECK-NEXT: array.sort %x, %r axis 0 : u32[2]

func.func @formula(%x: !array.nd<u8[3, n]>) -> !array.nd<u8[n]> {
  %order = array.sort %x axis 0 : u8[3, n]
  %y = array.view %order at [1, d0] : u8[n]
  func.return %y : !array.nd<u8[n]>
}
// CHECK-LABEL: @formula
// CHECK-NOT: array.sort
// CHECK: array.minimum
// CHECK-NOT: array.sort
// CHECK: func.return

func.func @measured(%x: !array.nd<u64[100000]>) -> !array.nd<i32[100000]> {
  %order = array.sort %x axis 0 positions : i32[100000]
  func.return %order : !array.nd<i32[100000]>
}
// CHECK-LABEL: @measured
// CHECK: array.reduce minimum %x
// CHECK: array.bind [w0 < 65]
// CHECK: array.sort {{%.*}} axis 0 positions bits w0 : i32[100000]
