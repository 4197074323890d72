// RUN: castwise-opt %s -p promote-types,legalize-complex | filecheck %s

func.func @product(%z: !array.nd<c64[n]>, %w: !array.nd<c64[n]>) -> !array.nd<c64[n]> {
  %y = array.multiply %z, %w : c64[n]
  func.return %y : !array.nd<c64[n]>
}
// CHECK: @product(%z: !array.nd<f32[n, 2]> {array.port = #array.port<host = c64[n]>}
// CHECK-COUNT-4: array.view
// CHECK-COUNT-2: array.multiply
// CHECK-NEXT: %[[RE:.*]] = array.subtract
// CHECK-COUNT-2: array.multiply
// CHECK-NEXT: %[[IM:.*]] = array.add
// CHECK-NEXT: array.interleave %[[RE]], %[[IM]] : f32[n, 2]

func.func @keeps_its_precision(%z: !array.nd<c64[n]>) -> !array.nd<c64[n]> {
  %y = array.exp %z : c64[n]
  func.return %y : !array.nd<c64[n]>
}
// CHECK: @keeps_its_precision
// CHECK-NOT: f64
// CHECK: array.cos {{.*}} : f32[n]
// CHECK-NOT: f64
// CHECK: array.interleave

func.func @complex32(%z: !array.nd<c32[n]>) -> !array.nd<f16[n]> {
  %y = array.absolute %z : f16[n]
  func.return %y : !array.nd<f16[n]>
}
// CHECK: @complex32(%z: !array.nd<f16[n, 2]>
// CHECK: array.hypot {{.*}} : f32[n]
// CHECK-NEXT: array.cast {{.*}} : f16[n]

func.func @sum(%z: !array.nd<c128[n]>) -> !array.nd<c128> {
  %y = array.reduce add %z axes [0] : c128
  func.return %y : !array.nd<c128>
}
// CHECK: @sum
// CHECK: array.fold
// CHECK-COUNT-2: array.add {{.*}} : f64
