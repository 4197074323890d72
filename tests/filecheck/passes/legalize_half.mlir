// RUN: castwise-opt %s -p 'promote-types,legalize-half{target=nvidia}' | filecheck %s --check-prefixes CHECK,STORED
// RUN: castwise-opt %s -p 'promote-types,legalize-half{target=amd}' | filecheck %s --check-prefixes CHECK,NATIVE

func.func @root_of_sum(%a: !array.nd<f16[n]>, %b: !array.nd<f16[n]>) -> !array.nd<f16[n]> {
  %sum = array.add %a, %b : f16[n]
  %y = array.sqrt %sum : f16[n]
  func.return %y : !array.nd<f16[n]>
}
// STORED: @root_of_sum(%a: !array.nd<u16[n]> {array.port = #array.port<host = f16[n]>}
// STORED-NEXT: array.decode_f16 %a
// STORED-NEXT: array.decode_f16 %b
// STORED-NEXT: array.add {{.*}} : f32[n]
// STORED-NEXT: array.encode_f16
// STORED-NEXT: array.decode_f16
// STORED-NEXT: array.sqrt {{.*}} : f32[n]
// STORED-NEXT: array.encode_f16

// NATIVE: @root_of_sum(%a: !array.nd<f16[n]>,
// NATIVE-NEXT: array.add %a, %b : f16[n]
// NATIVE-NEXT: array.cast {{.*}} : f32[n]
// NATIVE-NEXT: array.sqrt {{.*}} : f32[n]
// NATIVE-NEXT: array.cast {{.*}} : f16[n]

func.func @bfloat16(%x: !array.nd<bf16[n]>) -> !array.nd<f32[n]> {
  %y = array.cast %x : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK: @bfloat16(%x: !array.nd<u16[n]> {array.port = #array.port<host = bf16[n]>}
// CHECK-NEXT: array.cast %x : u32[n]
// CHECK-NEXT: array.constant 16
// CHECK-NEXT: array.c_shift_left
// CHECK-NEXT: array.bitcast {{.*}} : f32[n]

func.func @keeps_a_narrowing_cast(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %narrow = array.cast %x : f16[n]
  %y = array.cast %narrow : f32[n]
  func.return %y : !array.nd<f32[n]>
}
// CHECK: @keeps_a_narrowing_cast
// STORED-NEXT: array.encode_f16 %x
// STORED-NEXT: array.decode_f16
// NATIVE-NEXT: array.cast %x : f16[n]
// NATIVE-NEXT: array.cast {{.*}} : f32[n]
